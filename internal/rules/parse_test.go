package rules

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"
)

func expect[T comparable](t *testing.T, input string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%q: got %v, want %v", input, got, want)
	}
}

func TestParseDate(t *testing.T) {
	for text, valid := range map[string]bool{
		"Sat, 02 Jan 2027 12:00:00 GMT": true, " sAT, 02 jAN 2027 12:00:00 gmt ": true,
		"Saturday, 02-Jan-27 12:00:00 GMT": true, "Sat Jan  2 12:00:00 2027": true,
		"Sat, 02 Jan 2027 12:00:00 UTC": false, "Sat, 02  Jan 2027 12:00:00 GMT": false, "Sat, 02 Jan 27 12:00:00 GMT": false,
		"Sat, 02 Jan 2027 2:00:00 GMT": false, "Sat, 02 Jan 2027 12:00:00.5 GMT": false, "2027-01-02": false, "": false,
	} {
		got, ok := ParseDate(text)
		expect(t, text, ok && got.Equal(now), valid)
		expect(t, text, ok, valid)
	}
}

func TestRequestControl(t *testing.T) {
	for text, want := range map[string]Control{
		"Pragma: No-Cache":                       {NoCache: true},
		"Pragma: no-cache|Cache-Control: x":      {},
		"Cache-Control: max-stale, min-fresh=2":  {MaxStale: Seconds{true, MaxDuration}, MinFresh: Seconds{true, 2 * time.Second}},
		"Cache-Control: only-if-cached,no-store": {OnlyIfCached: true, NoStore: true},
	} {
		expect(t, text, RequestControl(header(text)), want)
	}
}

func TestConditions(t *testing.T) {
	v := Validators{ETag: `"a,b"`, LastModified: "Sat, 02 Jan 2027 12:00:00 GMT"}
	for text, want := range map[string]bool{
		"": false, `If-None-Match: "x", W/"a,b"`: true, "If-None-Match: *": true, `If-None-Match: "a"`: false,
		"If-Modified-Since: Sat Jan  2 12:00:00 2027": true, "If-Modified-Since: Sat Jan  2 11:59:59 2027": false,
		"If-Modified-Since: soon": false, `If-None-Match: "x"|If-Modified-Since: Sat Jan  2 12:00:00 2027`: false,
	} {
		expect(t, text, v.NotModified(header(text)), want)
	}
	for text, want := range map[string]bool{
		"": true, `If-Range: "a,b"`: true, `If-Range: W/"a,b"`: false,
		"If-Range: Sat Jan  2 12:00:00 2027": true, "If-Range: Sat Jan  2 12:00:01 2027": false,
	} {
		expect(t, text, v.RangeApplies(header(text)), want)
	}
}

func TestRange(t *testing.T) {
	for text, want := range map[string]string{
		"bytes=0-0": "0 1 206", "Bytes = 2 - 99999999999999999999": "2 10 206", "bytes=7-": "7 10 206", "bytes=-3": "7 10 206", "bytes=-30": "0 10 206",
		"bytes=10-": "0 0 416", "bytes=-0": "0 0 416",
		"bytes=3-2": "0 10 200", "bytes=0-1,3-4": "0 10 200", "items=0-1": "0 10 200", "bytes=-": "0 10 200", "bytes=5": "0 10 200",
	} {
		expect(t, text, fmt.Sprint(Range([]string{text}, 10)), want)
	}
}

func TestNegotiate(t *testing.T) {
	for text, want := range map[string]Coding{
		"": Identity, "br": Identity, "gzip": Gzip, "X-GZIP": Gzip, "gzip, zstd": Zstd, "zstd ; Q=0.9, gzip": Gzip, "*": Gzip,
		"gzip;q=0": Identity, "gzip;q=0.000, *": Zstd, "gzip;q=0.001": Gzip, "gzip;q=0.5, identity": Identity, "gzip;q=high": Identity,
		"*;q=0": Identity, "zstd;q=0, *": Gzip,
	} {
		expect(t, text, Negotiate([]string{text}), want)
	}
}

func TestGroups(t *testing.T) {
	for text, want := range map[string]string{
		`"a", "B c";p=1`: `["a" "B c"] true`, `bare`: `["bare"] true`, `"open`: `[] false`, `1`: `[] false`, `("a")`: `[] false`,
	} {
		groups, ok := Groups([]string{text})
		expect(t, text, fmt.Sprintf("%q %v", groups, ok), want)
	}
}

func TestKeysOfQueriesAndFields(t *testing.T) {
	query := func(s string) string { return string(AppendQuery(nil, s, Patterns{"utm_*", "x"})) }
	field := func(s string) string {
		name, _, _ := strings.Cut(s, ":")
		return string(AppendField(nil, name, header(s)[name]))
	}
	for _, c := range []struct {
		key  func(string) string
		a, b string
		same bool
	}{
		{query, "a=1&b=2", "b=2&&a=1&utm%5Fid=3&x", true},
		{query, "a=1&a=2", "a=2&a=1", false},
		{query, "a=1&%61=2", "%61=2&a=1", false},
		{query, "a+b=1&a%20b=2", "a%20b=2&a+b=1", false},
		{query, "a=1", "a=1&xx=1", false},
		{query, "a=1", "a=1&x=1;a=2", false},
		{field, "A: 1, 2", "A: 1|A: 2", true},
		{field, "A: 1,2", "A: 2,1", false},
		{field, "A: 1", "A: 1,", false},
		{field, "A: a", "A: A", false},
		{field, `A: "1, 2"`, `A: "1,2"`, false},
		{field, "A:", "A", false},
		{field, "Accept-Encoding: GZip", "Accept-Encoding: gzip", true},
	} {
		expect(t, c.a+" and "+c.b, c.key(c.a) == c.key(c.b), c.same)
	}
}

func TestCookies(t *testing.T) {
	for text, want := range map[string]string{"_ga=1; _gat=2;": "", " a=_ga;_ga=1;  b": "a=_ga; b", "=x": "=x", "": ""} {
		lines := []string{text}
		expect(t, text, strings.Join(WithoutCookies(lines, Patterns{"_ga*"}), ""), want)
		expect(t, text, HasCookie(lines, Patterns{"_ga*"}), want != "")
	}
}

func FuzzResponseHeader(f *testing.F) {
	f.Add(200, `Cache-Control: max-age="5", x="a,\"b"|Age: 1, 2|Vary: a,,b|Etag: "a"`)
	f.Add(404, `Cdn: max-age=5, s-maxage=-1;x|Expires: Sat Jan  2 12:00:00 2027|Date: Saturday, 02-Jan-27 12:00:00 GMT`)
	f.Add(206, `Content-Range: bytes 0-1/9|Content-Length: 2|Cache-Groups: "a", b|Connection: close|Last-Modified: 0`)
	f.Fuzz(func(t *testing.T, status int, text string) {
		h := header(text)
		assess := func(targeted ...string) Verdict {
			return Assess(Response{Status: status, Header: h, Received: now, Luck: 0.9}, &Defaults{TTL: time.Minute, Jitter: time.Hour, ControlHeaders: targeted})
		}
		if v := assess("Cdn"); v.Age < 0 || v.Lifetime < 0 || v.Keep < 0 || v.Keep > 3*MaxDuration || v.Keep < v.Lifetime-v.Age {
			t.Errorf("impossible times: %+v", v)
		}
		length, _ := ContentLength(h)
		complete, _ := CompleteLength(h)
		expect(t, text, length >= 0 && complete >= 0, true)
		Groups(h["Cache-Groups"])
		HopByHop(h, "A")
		h.Add("Cache-Control", "private")
		expect(t, text, assess().Keep, 0)
	})
}

func FuzzRequestHeader(f *testing.F) {
	f.Add(`Range: bytes=1-|If-Range: "a"|If-None-Match: W/"a", *|Accept-Encoding: gzip;q=0.5, *`, "a=1&%61=2&b", "b&a=1&%61=2")
	f.Add(`Cookie: a=b; _ga=1|Forwarded: for=a;host="B,c";proto=|Cache-Control: max-stale|Accept-Language: "A,`, "a+b=;", "a%20b=;")
	f.Fuzz(func(t *testing.T, text, a, b string) {
		h := header(text)
		if start, end, status := Range(h["Range"], 10); start < 0 || start > end || end > 10 || status == http.StatusPartialContent && start == end {
			t.Errorf("range %d to %d", start, end)
		}
		if accepted := strings.ToLower(strings.Join(h["Accept-Encoding"], ",")); !strings.Contains(accepted, "*") {
			coding := Negotiate(h["Accept-Encoding"])
			expect(t, text, coding == Identity || strings.Contains(accepted, coding.String()), true)
		}
		ignored := Patterns{"_ga*"}
		expect(t, text, HasCookie(h["Cookie"], ignored), WithoutCookies(h["Cookie"], ignored) != nil)
		Validators{ETag: `"a"`, LastModified: a}.NotModified(h)
		Validators{ETag: `"a"`, LastModified: a}.RangeApplies(h)
		RequestControl(h)
		AppendField(AppendForwarded(nil, h["Forwarded"], true), "Accept-Language", h["Accept-Language"])

		if bytes.Equal(AppendQuery(nil, a, nil), AppendQuery(nil, b, nil)) {
			first, _ := url.ParseQuery(a)
			second, _ := url.ParseQuery(b)
			expect(t, a+" and "+b+" share a key and mean the same", reflect.DeepEqual(first, second), true)
		}
	})
}
