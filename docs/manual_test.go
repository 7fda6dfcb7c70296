// Package docs_test holds the manual to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")
	link    = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	spaces  = regexp.MustCompile(`\s+`)
)

// files returns the text of the repository's files that have an extension, by path.
func files(t *testing.T, extension string) map[string]string {
	texts := map[string]string{}
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "testdata", "node_modules"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(name) == extension:
			text, err := os.ReadFile("../" + name)
			texts[name] = string(text)
			return err
		}
		return nil
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("found %d %s files: %v", len(texts), extension, err)
	}
	return texts
}

// Every Go block must be code that the tests compile. A line "// ..." stands for lines left out.
func TestSnippetsCompile(t *testing.T) {
	var source strings.Builder
	for _, text := range files(t, ".go") {
		source.WriteString(spaces.ReplaceAllString(text, " "))
	}
	for page, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			for run := range strings.SplitSeq(block[1], "// ...\n") {
				if !strings.Contains(source.String(), strings.TrimSpace(spaces.ReplaceAllString(run, " "))) {
					t.Errorf("%s shows code that no Go file has:\n%s", page, run)
				}
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	anchor := strings.NewReplacer(" ", "-", "`", "", ",", "", ":", "", "'", "", ".", "")
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target, section, _ := strings.Cut(match[1], "#")
			if target = path.Join(path.Dir(page), target); strings.HasPrefix(match[1], "#") {
				target = page
			}
			_, err := os.Stat("../" + target)
			if err != nil || section != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return anchor.Replace(strings.ToLower(h[1])) == section
			}) {
				t.Errorf("%s links to %s, which does not exist", page, match[1])
			}
		}
	}
}
