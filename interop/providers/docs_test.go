package providers

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestDocsShowTheCodeThatIsTested(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	source := read("recipes.go") + read("custom.go") + read("shop.go")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../docs/providers.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("docs/providers.md has no Go code")
	}
	for _, block := range blocks {
		if !strings.Contains(source, block[1]) {
			t.Errorf("this block of docs/providers.md is not in the recipes:\n%s", block[1])
		}
	}
}
