package rules

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/reason"
)

var now = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

// header parses "Name: value" lines that "|" separates.
func header(text string) http.Header {
	h := http.Header{}
	for line := range strings.SplitSeq(text, "|") {
		if name, value, ok := strings.Cut(line, ":"); ok {
			h.Add(name, strings.TrimSpace(value))
		}
	}
	return h
}

func summary(v Verdict) string {
	if v.Private != reason.None {
		return "private: " + v.Private.String()
	}
	s := fmt.Sprint("fresh ", (v.Lifetime - v.Age).Seconds())
	for _, part := range []struct {
		shown bool
		text  string
	}{
		{v.StaleWhileRevalidate > 0, fmt.Sprint("swr ", v.StaleWhileRevalidate.Seconds())},
		{v.StaleIfError > 0, fmt.Sprint("sie ", v.StaleIfError.Seconds())},
		{v.Public, "public"}, {v.NoReuse, "ask"}, {len(v.Vary) > 0, fmt.Sprint(v.Vary)},
		{v.Keep == 0, "unstored: " + v.Unstored.String()},
	} {
		if part.shown {
			s += ", " + part.text
		}
	}
	return s
}

func TestAssess(t *testing.T) {
	none := Defaults{ControlHeaders: []string{"Own", "Cdn"}}
	ttl := Defaults{TTL: time.Minute, NotFoundTTL: 5 * time.Second}
	stale := Defaults{TTL: time.Minute, StaleWhileRevalidate: 7 * time.Second, StaleIfError: 9 * time.Second}
	jitter := Defaults{TTL: time.Minute, Jitter: 30 * time.Second}
	const lastYear = "Last-Modified: Fri, 02 Jan 2026 12:00:00 GMT"
	for _, c := range []struct {
		defaults     Defaults
		status       int
		header, want string
	}{
		{ttl, 200, "", "fresh 60"},
		{ttl, 308, "", "fresh 60"},
		{ttl, 302, "", "fresh 0, unstored: status"},
		{ttl, 410, "", "fresh 5"},
		{ttl, 500, "", "fresh 0, unstored: status"},
		{ttl, 200, "Age: 500", "fresh 60"},
		{ttl, 200, "Cache-Control: public", "fresh 60, public"},
		{none, 200, "", "fresh 0, unstored: no-freshness"},

		{ttl, 200, "Cache-Control: max-age=5", "fresh 5"},
		{ttl, 200, `Cache-Control: ,, MAX-AGE="005" ,`, "fresh 5"},
		{ttl, 200, "Cache-Control: max-age=5|Cache-Control: s-maxage=9", "fresh 9, public"},
		{ttl, 200, "Cache-Control: max-age=9, max-age=5", "fresh 5"},
		{ttl, 200, `Cache-Control: x="max-age=1, private", max-age=5`, "fresh 5"},
		{ttl, 200, "Cache-Control: max-age=99999999999999999999", "fresh 2.147483648e+09"},
		{ttl, 200, "Cache-Control: max-age=-1", "fresh 0, ask, unstored: no-cache"},
		{ttl, 200, "Cache-Control: max-age=1.5", "fresh 0, ask, unstored: no-cache"},
		{ttl, 200, "Cache-Control: max-age", "fresh 0, ask, unstored: no-cache"},
		{ttl, 200, `Cache-Control: no-cache, max-age=9|Etag: "a"`, "fresh 0, ask"},
		{ttl, 500, "Cache-Control: max-age=5", "fresh 5"},
		{ttl, 403, "Cache-Control: max-age=5", "fresh 5"},

		{ttl, 200, "Expires: Sat, 02 Jan 2027 12:00:30 GMT", "fresh 30"},
		{ttl, 200, "Expires: Sat, 02 Jan 2027 12:00:30 GMT|Date: Sat, 02 Jan 2027 12:00:20 GMT", "fresh 10"},
		{ttl, 200, "Expires: Sat, 02 Jan 2027 12:00:30 GMT|Date: nonsense", "fresh 30"},
		{ttl, 200, "Expires: 0", "fresh 0, ask, unstored: no-cache"},
		{ttl, 200, "Expires: 0|Cache-Control: max-age=5", "fresh 5"},
		{ttl, 200, "Cache-Control: max-age=60|Date: Sat, 02 Jan 2027 11:59:40 GMT", "fresh 40"},
		{ttl, 200, "Cache-Control: max-age=60|Age: 20, 0", "fresh 39"}, // the handler took a second
		{ttl, 200, "Cache-Control: max-age=60|Age: -20", "fresh 60"},
		{ttl, 200, "Cache-Control: max-age=60|Age: 99", "fresh -40, unstored: no-freshness"},

		{none, 200, "Last-Modified: Sat, 02 Jan 2027 11:50:00 GMT", "fresh 60"},
		{none, 404, lastYear, "fresh 300"},
		{none, 201, lastYear, "fresh 0, unstored: status"},
		{ttl, 501, lastYear, "fresh 0, unstored: status"},

		{stale, 200, "", "fresh 60, swr 7, sie 9"},
		{stale, 200, "Cache-Control: stale-while-revalidate=1, stale-if-error=0", "fresh 60, swr 1"},
		{stale, 200, "Cache-Control: must-revalidate, stale-if-error=5", "fresh 60"},
		{stale, 200, "Cache-Control: s-maxage=5, stale-while-revalidate=1", "fresh 5, swr 1, public"},
		{stale, 200, "Cache-Control: max-age=0", "fresh 0, ask, unstored: no-cache"},
		{stale, 200, "Cache-Control: max-age=0, stale-while-revalidate=3", "fresh 0, swr 3"},
		{jitter, 200, "", "fresh 75"},
		{jitter, 200, "Cache-Control: max-age=100", "fresh 95"},
		{jitter, 200, "Cache-Control: max-age=1000", "fresh 985"},

		{ttl, 200, "Set-Cookie: a=b|Cache-Control: public", "private: set-cookie"},
		{ttl, 200, `Cache-Control: public, Private="X-User"`, "private: private"},
		{ttl, 200, "Cache-Control: max-age=60; private", "private: private"},
		{ttl, 200, `Cache-Control: x="unclosed, private`, "private: private"},
		{ttl, 200, "Cache-Control: No-Store", "private: no-store"},
		{ttl, 200, "Cache-Control: no-store, must-understand", "fresh 60"},
		{ttl, 299, "Cache-Control: max-age=5, must-understand", "private: status"},
		{ttl, 200, "Vary: a|Vary: *", "private: vary-all"},
		{ttl, 401, "Cache-Control: public", "private: status"},
		{ttl, 200, "Vary: b, a|Vary: B|Content-Encoding: br", "fresh 60, [A Accept-Encoding B]"},

		{none, 200, "Own: max-age=5|Cdn: no-store|Cache-Control: private|Expires: 0", "fresh 5"},
		{none, 200, "Own: max-age=5, &|Cdn: max-age=6", "fresh 6"},
		{none, 200, `Cdn: max-age="5"|Cache-Control: max-age=7`, "fresh 7"},
		{none, 200, "Cdn: No-Store|Cache-Control: max-age=7", "private: no-store"},
		{none, 200, "Cdn: private=?0, max-age=5", "fresh 5"},
		{none, 200, "Cdn:|Cache-Control: max-age=7", "fresh 7"},
	} {
		v := Assess(Response{Status: c.status, Header: header(c.header), Received: now, Delay: time.Second, Luck: 0.5}, &c.defaults)
		if got := summary(v); got != c.want {
			t.Errorf("%d %s\n got %s\nwant %s", c.status, c.header, got, c.want)
		}
	}
}
