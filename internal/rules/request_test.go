package rules

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/reason"
)

// request screens a request line such as "GET /a", and fields as header reads them.
func request(p Policy, line, fields string) (*Request, reason.Code) {
	method, target, _ := strings.Cut(line, " ")
	if p.Headers == nil {
		p.Headers = NewHeaders(CredentialHeaders(), nil)
	}
	p.TTL, p.MaxBodyBytes, p.ControlHeaders = time.Minute, 1000, []string{OwnControl}
	p.Prepare("")
	q := &Request{Request: httptest.NewRequest(method, target, nil), Policy: &p}
	q.Header = header(fields)
	if why := q.ScreenMethod(); why != reason.None {
		return q, why
	}
	return q, q.Screen()
}

func TestScreen(t *testing.T) {
	for _, c := range []struct {
		policy       Policy
		line, fields string
		want         reason.Code
	}{
		{Policy{}, "GET /", "Upgrade: h2c", reason.None},
		{Policy{}, "GET /", "Upgrade: websocket", reason.Upgrade},
		{Policy{}, "GET /", "Accept: Text/Event-Stream; q=1", reason.Stream},
		{Policy{}, "GET /", `If-Match: "own"`, reason.Precondition},
		{Policy{}, "GET /", `If-Match: "crl-a"`, reason.None},
		{Policy{}, "GET /", `If-Match: "crl-a", "own"`, reason.Precondition},
		{Policy{}, "GET /" + strings.Repeat("a", maxURLBytes), "", reason.RequestTooLarge},
		{Policy{}, "PUT /", "", reason.Write},
		{Policy{}, "OPTIONS /", "", reason.Method},
		{Policy{NoWritePurge: true}, "PUT /", "", reason.Method},
		{Policy{Methods: []string{"POST"}}, "POST /", "", reason.None},
		{Policy{Methods: []string{"POST"}}, "POST /", "Range: bytes=0-1", reason.Precondition},
		{Policy{}, "GET /", "Cache-Control: no-store", reason.None},
		{Policy{ClientControl: true}, "GET /", "Cache-Control: no-store", reason.NoStore},
	} {
		if _, got := request(c.policy, c.line, c.fields); got != c.want {
			t.Errorf("%.40s %s: got %q, want %q", c.line, c.fields, got, c.want)
		}
	}
}

func TestCredentials(t *testing.T) {
	ignoresAll := Policy{Headers: NewHeaders(CredentialHeaders(), Patterns{"*"})}
	for _, c := range []struct {
		policy         Policy
		target, fields string
		want           bool
	}{
		{Policy{}, "/", "Authorization: a", true},
		{Policy{}, "/", "Authorization:", false},
		{Policy{}, "/?a=1&Access%5Ftoken=b", "", true},
		{Policy{}, "/?my_access_token=b", "", false},
		{Policy{IgnoreCookies: Patterns{"_ga*"}}, "/", "Cookie: _ga1=a", false},
		{Policy{IgnoreCookies: Patterns{"_ga*"}}, "/", "Cookie: _ga1=a; login=b", true},
		{Policy{Public: true}, "/?access_token=b", "Authorization: a", false},
		{ignoresAll, "/", "X-Api-Key: a", true},
	} {
		if q, _ := request(c.policy, "GET "+c.target, c.fields); q.Traits.Has(Credentials) != c.want {
			t.Errorf("%s %s: credentials should be %v", c.target, c.fields, c.want)
		}
	}
}

func TestHeadersInTheKey(t *testing.T) {
	ignoring := func(patterns ...string) Policy { return Policy{Headers: NewHeaders(nil, patterns)} }
	for _, c := range []struct {
		policy Policy
		fields string
		keyed  bool
	}{
		{Policy{}, "User-Agent: a|Sec-Fetch-New: b|X-B3-Spanid: c|Accept: text/html", false},
		{Policy{}, "X-Acme-Key: a", true},
		{Policy{}, "X-Acme-Key:", true},
		{Policy{}, "Cf-Ipcountry: DE", true},
		{Policy{Public: true}, "X-Acme-Key: a", false},
		{Policy{Public: true}, "HX-Request: true", true},
		{ignoring("X-Acme-*"), "X-Acme-Key: a", false},
		{ignoring("X-Acme-*"), "X-Other: a", true},
		{ignoring("*"), "HX-Request: true|X-Inertia-Version: 1|X-Other: a", false},
		{ignoring("*"), "X-Forwarded-Proto: https", true},
	} {
		plain, _ := request(c.policy, "GET /", "")
		if q, _ := request(c.policy, "GET /", c.fields); bytes.Equal(q.AppendKey(nil), plain.AppendKey(nil)) == c.keyed {
			t.Errorf("%s: in the key should be %v", c.fields, c.keyed)
		}
	}
}

func TestSpelling(t *testing.T) {
	ignoring := Policy{IgnoreQuery: Patterns{"utm_*"}}
	for _, c := range []struct {
		policy         Policy
		target, fields string
		want           bool
	}{
		{ignoring, "/A?a=1&a=0&b=2", "Forwarded: host=shop", true},
		{ignoring, "/?b=2&a=1", "", false},
		{ignoring, "/?a=1&", "", false},
		{ignoring, "/?", "", false},
		{ignoring, "/?utm_id=1", "", false},
		{ignoring, "http://Shop.test/", "", false},
		{ignoring, "/", "Forwarded: host=Shop", false},
		{Policy{IgnoreHost: true}, "/", "", false},
		{Policy{Keyed: true}, "/", "", true},
		{Policy{Keyed: true}, "/?a=1", "", false},
	} {
		if q, _ := request(c.policy, "GET "+c.target, c.fields); q.IsSpeltAsKeyed() != c.want {
			t.Errorf("%s %s: spelt as keyed should be %v", c.target, c.fields, c.want)
		}
	}
}

func TestHandlersTags(t *testing.T) {
	for _, c := range []struct {
		sent       string
		compresses bool
		want       string
	}{
		{`"v1"`, true, `"v1"`},
		{`"v1-gzip"`, false, `"v1-gzip"`},
		{`"v1-gzip", W/"v2-zstd"`, true, `"v1", W/"v2"`},
		{`"crl-a"`, false, ""},
		{`"crl-a-gzip", "v1"`, true, `"v1"`},
	} {
		r := &http.Request{Header: header("If-Match: " + c.sent)}
		if got := WithHandlersTags(r, c.compresses).Header.Get("If-Match"); got != c.want || r.Header.Get("If-Match") != c.sent {
			t.Errorf("%s: got %s, want %s", c.sent, got, c.want)
		}
	}
}
