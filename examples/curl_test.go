//go:build unix

package examples_test

import (
	"cmp"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

type response struct {
	code              int
	cacheStatus, body string
}

var (
	shellWord = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	// Like curl, it asks for no compression and leaves no connection open.
	client = &http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}
)

// curl does what a curl line would, on a machine that may have no curl.
func (s *server) curl(t *testing.T, line string) response {
	t.Helper()
	r, err := client.Do(s.parseCurl(t, line))
	must(t, err)
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	must(t, err)
	return response{r.StatusCode, r.Header.Get("Cache-Status"), string(body)}
}

func (s *server) parseCurl(t *testing.T, line string) *http.Request {
	t.Helper()
	words := shellWord.FindAllString(strings.ReplaceAll(line, "$URL", s.url), -1)[1:]
	next := func() (word string) {
		word, words = strings.Trim(words[0], `'"`), words[1:]
		return word
	}
	var method, url string
	var form []string
	r := &http.Request{Header: http.Header{}}
	for len(words) > 0 && words[0] != "#" && words[0] != "|" {
		switch word := next(); word {
		case "-i", "-s", "-si":
		case "-X":
			method = next()
		case "-d":
			form = append(form, next())
		case "-H":
			name, value, _ := strings.Cut(next(), ": ")
			r.Header.Add(name, value)
		case "-u":
			user, password, _ := strings.Cut(next(), ":")
			r.SetBasicAuth(user, password)
		default:
			if url = word; !strings.HasPrefix(url, s.url+"/") {
				t.Fatalf("%s: %q is neither a URL of the example nor an option that this test knows", line, word)
			}
		}
	}
	if form != nil {
		method = cmp.Or(method, http.MethodPost)
		r.Header.Set("Content-Type", cmp.Or(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded"))
	}
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(strings.Join(form, "&")))
	must(t, err)
	request.Header, request.Host = r.Header, r.Header.Get("Host")
	return request
}
