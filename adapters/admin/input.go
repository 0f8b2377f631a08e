package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

const (
	maxBodyBytes  = 1 << 20
	maxNames      = 1000
	maxQueryBytes = 16 << 10
)

// unsendable matches what a browser escapes in a query.
var unsendable = regexp.MustCompile(`[^!-~]|["'<>]`)

// badInput is the caller's fault, and names it.
type badInput string

func (b badInput) Error() string { return string(b) }

func badInputf(format string, args ...any) error { return badInput(fmt.Sprintf(format, args...)) }

// selection is the body of a change.
type selection struct {
	Tags  []string `json:"tags"`
	Paths []string `json:"paths"`
}

func (s selection) size() int { return len(s.Tags) + len(s.Paths) }

// readSelection reads JSON whatever the Content-Type, so that curl -d is enough.
func readSelection(r *http.Request) (s selection, err error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	switch {
	case err != nil:
		return s, badInputf("cannot read the body: %v", err)
	case len(body) > maxBodyBytes:
		return s, badInputf("the body is over %d bytes", maxBodyBytes)
	case !utf8.Valid(body): // the decoder would replace the bytes, and so purge another tag
		return s, badInput("the body is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&s); {
	case err != nil && !errors.Is(err, io.EOF):
		return s, badInputf(`the body must be JSON such as {"tags": ["a"], "paths": ["/a"]}: %v`, err)
	case len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0:
		return s, badInput("the body goes on after its JSON object")
	case s.size() > maxNames:
		return s, badInputf("%d tags and paths are too many; send at most %d at a time", s.size(), maxNames)
	case slices.Contains(s.Tags, ""):
		return s, badInput("a tag is empty")
	}
	return s, nil
}

// readProbe makes the request that r's url and header parameters describe. It
// is only ever looked up in the cache, and never sent. It has none of the values
// of r's context, which are the operator's.
func readProbe(r *http.Request) (*http.Request, error) {
	if len(r.URL.RawQuery) > maxQueryBytes {
		return nil, badInputf("the query is over %d bytes", maxQueryBytes)
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badInputf("cannot read the query: %v", err)
	}
	u, err := wholeURL(query.Get("url"), r)
	if err != nil {
		return nil, err
	}
	probe := &http.Request{Method: http.MethodGet, URL: u, Host: u.Host, RequestURI: u.RequestURI(), Header: http.Header{}, Body: http.NoBody}
	for _, line := range query["header"] {
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) {
			return nil, badInputf("header %q must look like Accept-Language: de", line)
		}
		probe.Header.Add(name, strings.TrimSpace(value))
	}
	if host := probe.Header.Get("Host"); host != "" { // a server takes it out of the header
		probe.Host = host
	}
	probe.Header.Del("Host")
	return probe, nil
}

// wholeURL gives a bare path the origin of r, and escapes the query as a browser would.
func wholeURL(text string, r *http.Request) (*url.URL, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, badInput("the url parameter is missing")
	}
	whole := text
	if strings.HasPrefix(text, "/") {
		whole = originOf(r) + text
	}
	u, err := url.Parse(whole)
	if err != nil {
		return nil, badInputf("cannot read the url: %v", err)
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, badInputf("url %q must begin with /, or with http:// or https:// and a host", text)
	}
	u.Path, u.User, u.Fragment = cmp.Or(u.Path, "/"), nil, ""
	u.RawQuery = unsendable.ReplaceAllStringFunc(u.RawQuery, url.PathEscape)
	return u, nil
}
