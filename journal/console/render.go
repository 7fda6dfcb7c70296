package console

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/journal"
)

var (
	//go:embed web/pages.html
	pagesHTML string
	//go:embed web/style.css
	styleFile string

	// A browser hashes the style after it has turned a Windows checkout's line ends into \n.
	style     = strings.ReplaceAll(styleFile, "\r", "")
	styleHash = sha256.Sum256([]byte(style))

	contentSecurityPolicy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

func parsePages(zone *time.Location) *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(style) },
		"when":     func(t time.Time) string { return t.In(zone).Format("2 Jan 2006, 15:04:05 MST") },
		"ago":      ago,
		"due":      due,
		"span":     span,
		"count":    func(n int) string { return grouped(int64(n)) },
		"link":     link,
		"amount":   amountOf,
		"kind":     kindOf,
		"provider": providerOf,
		"story":    story,
		"reply":    replyOf,
		"tone":     func(s journal.State) string { return tones[s] },
	}).Parse(pagesHTML))
}

// render writes a whole page, or an error and none of it.
func (v visit) render(status int, page, title string, data any) {
	var body bytes.Buffer
	err := v.pages.ExecuteTemplate(&body, page, struct {
		Title, Operator, Search string
		Data                    any
	}{title, v.operator, v.query("q"), data})
	if err != nil {
		http.Error(v.w, "console: "+err.Error(), http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = body.WriteTo(v.w) // if the browser has left, there is nobody to tell
}
