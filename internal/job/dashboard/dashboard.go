// Package dashboard holds the page that shows a job. It is plain HTML, CSS and
// JavaScript, which asks the admin API for all that it shows.
package dashboard

import (
	"crypto/sha256"
	_ "embed" // for the page's parts
	"encoding/base64"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"strings"
)

var (
	//go:embed base.css
	baseStyle string
	//go:embed job.html
	jobBody string
	//go:embed job.css
	jobStyle string
	//go:embed tree.js
	treeScript string
	//go:embed job.js
	jobScript string
)

// A Link leads to another page on the listener.
type Link struct{ Title, Path string }

// Handler serves the dashboard. Its links pass on the token that it was asked with.
func Handler(links func() []Link) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var anchors strings.Builder
		for _, l := range links() {
			target := l.Path + "?token=" + url.QueryEscape(r.URL.Query().Get("token"))
			fmt.Fprintf(&anchors, `<a href="%s">%s</a>`, html.EscapeString(target), html.EscapeString(l.Title))
		}
		body := strings.Replace(jobBody, "</header>", anchors.String()+"</header>", 1)
		Page{"Copse", body, jobStyle, treeScript + jobScript}.ServeHTTP(w, r)
	})
}

const document = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s</title>
<link rel="icon" href="data:,">
<style>%s</style>
</head>
<body>
%s
<script type="module">%s</script>
</body>
</html>
`

// A Page is one document, whose policy lets no other style or script run.
type Page struct{ Title, Body, Style, Script string }

// ServeHTTP implements http.Handler.
func (p Page) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	style := baseStyle + p.Style
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", fmt.Sprintf(
		"default-src 'none'; style-src '%s'; script-src '%s'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
		hash(style), hash(p.Script)))
	fmt.Fprintf(w, document, html.EscapeString(p.Title), style, p.Body, p.Script)
}

// hash is of the text as a browser parses it, whatever line ends git checked out.
func hash(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
