package admin

import (
	"crypto/sha256"
	_ "embed" // for the page's parts
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page-base.js
	baseScript string
	//go:embed page-fleet.js
	fleetScript string
	//go:embed page-forms.js
	formsScript string

	script = baseScript + fleetScript + formsScript
)

// page holds its style and script, so that it needs no URL but its own.
var page = strings.NewReplacer(
	"<style></style>", "<style>"+style+"</style>",
	"<script></script>", "<script>"+script+"</script>",
).Replace(markup)

// contentPolicy allows that style and that script, and bars the script from turning text into markup.
var contentPolicy = strings.Join([]string{
	"default-src 'none'", "style-src " + hashSource(style), "script-src " + hashSource(script), "connect-src 'self'",
	"img-src data:", "base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'",
}, "; ")

// hashSource hashes text as a browser does, which first drops the CRs of a Windows checkout.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func servePage(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	io.WriteString(w, page)
}
