package rules

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
)

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		target string
		status int
		fields string
		want   reason.Code
		odd    bool
	}{
		{"/", 200, "", reason.None, false},
		{"/", 404, "", reason.None, false},
		{"/", 500, "", reason.None, false},
		{"/", 301, "", reason.None, false},
		{"/?b&a", 301, "", reason.Redirect, true},
		{"/", 302, "", reason.Status, true},
		{"/", 302, "Set-Cookie: a=b", reason.SetCookie, true},
		{"/", 403, "Cache-Control: no-store", reason.NoStore, true},
		{"/", 200, "Cache-Control: no-store", reason.NoStore, false},
		{"/", 206, "", reason.Partial, false},
		{"/", 416, "", reason.Partial, false},
		{"/", 200, "Content-Length: 1001", reason.TooLarge, false},
		{"/", 200, "Content-Type: text/event-stream", reason.Stream, false},
		{"/", 200, "Trailer: Sum", reason.Trailers, false},
		{"/", 200, "Cache-Control: max-age=1|Age: 5", reason.NoFreshness, false},
	} {
		q, _ := request(Policy{}, "GET "+c.target, "")
		got := q.Judge(Response{Status: c.status, Header: header(c.fields), Received: now}).Refusal
		if got != c.want || got != reason.None && IsOdd(c.status, got) != c.odd {
			t.Errorf("%d %s: got %q, odd %v; want %q, odd %v", c.status, c.fields, got, IsOdd(c.status, got), c.want, c.odd)
		}
	}
}

func TestNonces(t *testing.T) {
	const policy = "Content-Security-Policy: script-src 'self' 'NONCE-ab+cdefgh/i='"
	for _, c := range []struct {
		fields, body  string
		encoded, want bool
	}{
		{policy, `<script nonce="ab&#43;cdefgh/i=">`, false, true},
		{policy, "<script>", false, false},
		{policy, "", true, true},
		{"Content-Security-Policy-Report-Only: style-src 'nonce-abc'", "abc", false, true},
		{"Content-Security-Policy: script-src 'self'", "self", true, false},
	} {
		if HoldsNonce(header(c.fields), []byte(c.body), c.encoded) != c.want {
			t.Errorf("%s and %q: want %v", c.fields, c.body, c.want)
		}
	}
}

// store returns the entry of a 200 to a request.
func store(q *Request, head http.Header) *entry.Entry {
	v := q.Judge(Response{Status: 200, Header: head, Received: now})
	return new(q.Entry(Recording{Status: 200, Head: head, Body: []byte(strings.Repeat("text ", 100))}, &v, true, now))
}

func TestWhatAHitSends(t *testing.T) {
	for _, c := range []struct {
		policy             Policy
		fields, name, want string
	}{
		{Policy{}, "", "Age", "[7]"},
		{Policy{}, "Corral-Cache-Control: max-age=99", "Age", "[]"},
		{Policy{}, "Corral-Cache-Control: max-age=99", OwnControl, "[]"},
		{Policy{}, "Expires: Sat, 02 Jan 2027 12:00:30 GMT", "Date", "[Sat, 02 Jan 2027 12:00:00 GMT]"},
		{Policy{}, "X-Request-Id: 1", "X-Request-Id", "[]"},
		{Policy{Vary: []string{"A", "B"}}, "Vary: b, C", "Vary", "[b, C A]"},
		{Policy{Vary: []string{"A"}, Compress: true}, "", "Vary", "[Accept-Encoding A]"},
		{Policy{Partitioned: true}, "", "Cache-Control", "[private]"},
		{Policy{Partitioned: true}, "Cache-Control: max-age=9", "Cache-Control", "[max-age=9]"},
	} {
		q, _ := request(c.policy, "GET /", "")
		page, h := q.Policy.NewPage(store(q, header(c.fields))), http.Header{}
		if q.Answer(&page, h, nil, 7*time.Second); fmt.Sprint(h[c.name]) != c.want {
			t.Errorf("%s: %s is %v, want %s", c.fields, c.name, h[c.name], c.want)
		}
	}
}

func TestAcceptSelectsAnotherVariant(t *testing.T) {
	first, _ := request(Policy{}, "GET /", "Accept: text/html, */*;q=0.8")
	page := first.Policy.NewPage(store(first, header("Content-Type: application/json; charset=utf-8")))
	for accept, want := range map[string]bool{
		"text/html, */*;q=0.8": false, "*/*": false, "Application/JSON": false, "application/*": false, "": false,
		"text/csv;q=0.5, application/json;charset=utf-8": false, "application/json, text/csv": false,
		"text/csv, application/json": true, "application/xml": true, "application/json;version=2": true,
		"*/*, application/json;q=0": true, "text/html, */*;q=0.9": true,
	} {
		if q, _ := request(Policy{}, "GET /", "Accept: "+accept); q.PrefersOther(&page) != want {
			t.Errorf("%q: want %v", accept, want)
		}
	}
}

func TestRenewKeepsWhatA304OmitsAndNothingOfCorrals(t *testing.T) {
	q, _ := request(Policy{Compress: true}, "GET /", "")
	old := store(q, header("Corral-Cache-Control: max-age=5|Content-Type: text/x|A: old|B: old"))
	got := Renew(old, nil, header("B: new|Content-Type: text/plain"))
	if want := header("Corral-Cache-Control: max-age=5|Content-Type: text/x|A: old|B: new"); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCacheStatus(t *testing.T) {
	for want, s := range map[string]CacheStatus{
		"corral; detail=overloaded":                                     {Why: reason.Overloaded},
		"corral; hit; detail=memory":                                    {Forward: Hit, Why: reason.Memory},
		"corral; fwd=vary-miss; collapsed; detail=collapsed":            {Forward: VaryMiss, Collapsed: true, Why: reason.Collapsed},
		"corral; fwd=stale; fwd-status=304; stored; detail=revalidated": {Forward: Stale, Status: 304, Stored: true, Why: reason.Revalidated},
	} {
		if got := s.Value(); len(got) != 1 || got[0] != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
