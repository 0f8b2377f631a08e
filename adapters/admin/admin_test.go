package admin_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/admin"
	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestMain(m *testing.M) { rig.Main(m) }

const ok = `{"ok":true}` + "\n"

func anyone(*http.Request) bool { return true }

// site is a fleet whose responses are tagged with their id, and its first pod's admin handler.
type site struct {
	*rig.Fleet
	admin http.Handler
	t     *testing.T
}

func start(t *testing.T, f rig.Framework, c rig.Config) *site {
	c.Policy.Name = "items"
	c.Handler = func(w http.ResponseWriter, r *http.Request, run int) {
		middleware.Tag(w, "item:"+r.PathValue("id"))
		w.Header().Set("Vary", "Accept-Language")
		rig.Numbered(w, r, run)
	}
	s := &site{Fleet: f.Start(t, c), t: t}
	s.use(0, admin.Options{Authorize: anyone})
	return s
}

func (s *site) use(pod int, o admin.Options) {
	var err error
	s.admin, err = admin.New(s.Pods[pod].Cache, o)
	rig.Must(s.t, err)
}

// do also checks what holds for every answer.
func (s *site) do(method, target, body string, header ...string) rig.Reply {
	s.t.Helper()
	return rig.Serve(s.t, s.admin, rig.NewRequest(method, target, body, header...)).
		Has("Cache-Control", "no-store").Has("X-Content-Type-Options", "nosniff")
}

func decode[T any](t *testing.T, reply rig.Reply, status int) (answer T) {
	t.Helper()
	if reply.Has("Content-Type", "application/json"); reply.Status != status {
		t.Fatalf("got %d %.200s, want %d", reply.Status, reply.Body, status)
	}
	rig.Must(t, json.Unmarshal([]byte(reply.Body), &answer))
	return answer
}

func wantError(t *testing.T, reply rig.Reply, status int, cause string) {
	t.Helper()
	if got := decode[struct{ Error string }](t, reply, status).Error; !strings.Contains(got, cause) {
		t.Errorf("error: got %q, want it to say %q", got, cause)
	}
}

type inspection struct {
	URL, Warning, Outcome, Reason string
	Stored                        []middleware.Stored
}

func (s *site) inspect(target string, header ...string) inspection {
	s.t.Helper()
	return decode[inspection](s.t, s.do("GET", "/inspect?"+url.Values{"url": {target}, "header": header}.Encode(), ""), http.StatusOK)
}

func TestNeedsAuthorizeAndCache(t *testing.T) {
	_, err := admin.New(start(t, rig.Frameworks[0], rig.Config{}).Pods[0].Cache, admin.Options{})
	rig.Equal(t, "error names Authorize", strings.Contains(fmt.Sprint(err), "Options.Authorize"), true)
	_, err = admin.New(nil, admin.Options{Authorize: anyone})
	rig.Equal(t, "error names the cache", strings.Contains(fmt.Sprint(err), "cache is nil"), true)
}

func TestAuthorizeGuardsEverything(t *testing.T) {
	s := start(t, rig.Frameworks[0], rig.Config{})
	nobody := func(*http.Request) bool { return false }
	s.use(0, admin.Options{Authorize: nobody})
	for _, target := range []string{"/", "/stats", "/instances", "/inspect?url=/", "/purge", "/purge-prefix", "/expire", "/purge-all", "/?endpoint=purge-all"} {
		for _, method := range []string{"GET", "POST"} {
			wantError(t, s.do(method, target, "").Has("WWW-Authenticate"), http.StatusForbidden, "not authorised")
		}
	}
	s.use(0, admin.Options{Authorize: nobody, Challenge: `Basic realm="cache"`})
	wantError(t, s.do("GET", "/", "").Has("WWW-Authenticate", `Basic realm="cache"`), http.StatusUnauthorized, "not authorised")
	rig.Equal(t, "purges", s.Pods[0].Stats().Purges, 0)
}

func TestChangesArePostFromSameOrigin(t *testing.T) {
	s := start(t, rig.Frameworks[0], rig.Config{})
	for target, body := range map[string]string{"/purge": `{"tags":["a"]}`, "/purge-prefix": `{"paths":["/a"]}`, "/expire": `{"tags":["a"]}`, "/purge-all": "", "/?endpoint=purge-all": ""} {
		before := s.Pods[0].Stats().Purges
		for _, method := range []string{"GET", "HEAD", "PUT", "DELETE", "OPTIONS"} {
			wantError(t, s.do(method, target, body).Has("Allow", "POST"), http.StatusMethodNotAllowed, "needs a POST")
		}
		for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}} {
			wantError(t, s.do("POST", target, body, header...), http.StatusForbidden, "cross-origin")
		}
		rig.Equal(t, "purges", s.Pods[0].Stats().Purges, before)
		s.do("POST", target, body, "Sec-Fetch-Site", "same-origin").OK(ok)
	}
	wantError(t, s.do("POST", "/stats", "").Has("Allow", "GET, HEAD"), http.StatusMethodNotAllowed, "needs a GET")
	wantError(t, s.do("POST", "/purge-al", ""), http.StatusNotFound, "no such endpoint")
	wantError(t, s.do("GET", "/?endpoint=stat", ""), http.StatusNotFound, "no such endpoint")
}

func TestMountsUnderAnyPrefix(t *testing.T) {
	s := start(t, rig.Frameworks[0], rig.Config{})
	h := s.admin
	onMux := func(pattern string, h http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle(pattern, h)
		return mux
	}
	onGin := func(pattern string, h http.Handler) http.Handler {
		router := gin.New()
		router.Any(pattern, gin.WrapH(h))
		return router
	}
	for name, mount := range map[string]struct {
		router  http.Handler
		page    string
		subtree bool
	}{
		"root":                        {h, "/", true},
		"mux":                         {onMux("/ops/cache/", h), "/ops/cache/", true},
		"mux, stripped":               {onMux("/ops/cache/", http.StripPrefix("/ops/cache", h)), "/ops/cache/", true},
		"mux, stripped with slash":    {onMux("/ops/cache/", http.StripPrefix("/ops/cache/", h)), "/ops/cache/", true},
		"mux, one path":               {onMux("/ops/cache", h), "/ops/cache", false},
		"mux, one path, stripped":     {onMux("/ops/cache", http.StripPrefix("/ops/cache", h)), "/ops/cache", false},
		"mux, named like an endpoint": {onMux("/ops/stats/", h), "/ops/stats/", true},
		"gin":                         {onGin("/ops/cache/*rest", h), "/ops/cache/", true},
		"gin, stripped":               {onGin("/ops/cache/*rest", http.StripPrefix("/ops/cache", h)), "/ops/cache/", true},
		"gin, one path":               {onGin("/ops/cache", h), "/ops/cache", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := &site{admin: mount.router, t: t}
			page := s.do("GET", mount.page, "").Has("Content-Type", "text/html; charset=utf-8")
			rig.Equal(t, "is the page", strings.Contains(page.Body, "<title>corral</title>"), true)
			rig.Equal(t, "policy is strict", strings.HasPrefix(page.Header.Get("Content-Security-Policy"), "default-src 'none';"), true)
			s.do("POST", mount.page+"?endpoint=purge-all", "").OK(ok)
			if mount.subtree {
				s.do("POST", mount.page+"purge-all", "").OK(ok)
			}
		})
	}
}

func TestStats(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		type stats struct {
			Instance string
			Routes   json.RawMessage
		}
		s := start(t, f, rig.Config{Pods: 2})
		s.Pods[0].Get("/items/1")
		s.Pods[0].Get("/items/1")
		first := decode[stats](t, s.do("GET", "/stats", ""), http.StatusOK)
		rig.Equal(t, "has the hit", strings.Contains(string(first.Routes), `{"outcome":"hit","reason":"memory","stored":false,"count":1}`), true)

		s.use(1, admin.Options{Authorize: anyone})
		second := decode[stats](t, s.do("GET", "/stats", ""), http.StatusOK)
		rig.Equal(t, "the other pod's routes", string(second.Routes), "[]")
		rig.Equal(t, "instances differ", first.Instance != second.Instance, true)
	})
}

func TestInspect(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		s := start(t, f, rig.Config{Pods: 2})
		s.Pods[0].Get("/items/1?a=1&b=2")
		for _, target := range []string{"/items/1?a=1&b=2", " http://shop.example/items/1?b=2&a=1#top "} {
			stored := s.inspect(target).Stored
			if len(stored) != 1 {
				t.Fatalf("%s: got %v, want one response", target, stored)
			}
			rig.Equal(t, "stored", fmt.Sprint(stored[0].Source, stored[0].Tags, stored[0].Vary, stored[0].FreshFor > 0), "memory[item:1] [Accept-Language] true")
		}
		rig.Equal(t, "under another host", len(s.inspect("http://other.example/items/1?a=1&b=2").Stored), 0)
		rig.Equal(t, "under another query", len(s.inspect("/items/1").Stored), 0)
		rig.Equal(t, "a bare host", s.inspect("http://user:secret@shop.example").URL, "http://shop.example/")

		s.Pods[1].Get("/items/2", "Accept-Language", "de")
		rig.Equal(t, "another variant in Redis", len(s.inspect("/items/2").Stored), 0)
		rig.Equal(t, "that variant in Redis", len(s.inspect("/items/2", "accept-language: de").Stored), 1)
		s.Pods[1].Get("https://shop.example/items/3")
		rig.Equal(t, "https in Redis", len(s.inspect("https://shop.example/items/3").Stored), 1)
		s.WantRuns(3)
	})
}

func TestChangesReachOtherPods(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		s := start(t, f, rig.Config{Pods: 2, Policy: middleware.Policy{StaleWhileRevalidate: time.Hour}})
		other := s.Pods[1]
		states := func() (all []string) {
			for id := range 4 {
				switch stored := other.Stored(fmt.Sprint("/items/", id)); {
				case len(stored) == 0:
					all = append(all, "gone")
				case stored[0].FreshFor > 0:
					all = append(all, "fresh")
				default:
					all = append(all, "stale")
				}
			}
			return all
		}
		for id := range 4 {
			other.Get(fmt.Sprint("/items/", id))
		}
		s.do("POST", "/purge", `{"tags": ["item:0"], "paths": ["/items/1"]}`).OK(ok)
		s.do("POST", "/expire", `{"tags": ["item:2"]}`).OK(ok)
		rig.Equal(t, "copies", fmt.Sprint(states()), "[gone gone stale fresh]")
		s.do("POST", "/purge-all", "").OK(ok)
		rig.Equal(t, "copies", fmt.Sprint(states()), "[gone gone gone gone]")
	})
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	s := start(t, rig.Frameworks[0], rig.Config{})
	for _, c := range []struct{ method, target, body, cause string }{
		{"", "/purge", "", "nothing to purge"},
		{"", "/purge", "tag=a", "must be JSON"},
		{"", "/purge", `{"tags": ["a"`, "unexpected EOF"},
		{"", "/purge", `{"tags": "a"}`, "cannot unmarshal string"},
		{"", "/purge", `{"tag": ["a"]}`, `unknown field "tag"`},
		{"", "/purge", `{"tags": ["a"]} {"tags": ["b"]}`, "goes on after"},
		{"", "/purge", `{"tags": ["a", ""]}`, "a tag is empty"},
		{"", "/purge", "{\"tags\": [\"\xff\"]}", "not UTF-8"},
		{"", "/purge", `{"tags": ["a"], "paths": ["/a", "items/1"]}`, `"items/1": a path must begin with /`},
		{"", "/purge", `{"tags": [` + strings.Repeat(`"a",`, 1000) + `"a"]}`, "at most 1000"},
		{"", "/purge", `{"tags": ["` + strings.Repeat("a", 1<<20) + `"]}`, "over 1048576 bytes"},
		{"", "/purge", `{"tags": ["a"], "paths": ["/items/*"]}`, "PurgePrefix"},
		{"", "/purge-prefix", `{"tags": ["a"], "paths": ["/items/{id}"]}`, "not be a pattern"},
		{"", "/expire", "{}", "nothing to expire"},
		{"", "/expire", `{"tags": ["a"], "paths": ["/a"]}`, "only tags"},
		{"", "/purge-all", `{"tags": ["a"]}`, "takes no tags"},
		{"", "/purge-all", "tag=a", "must be JSON"},
		{"GET", "/inspect", "", "url parameter is missing"},
		{"GET", "/inspect?url=items/1", "", "must begin with /"},
		{"GET", "/inspect?url=http:///items/1", "", "and a host"},
		{"GET", "/inspect?url=/%25zz", "", "invalid URL escape"},
		{"GET", "/inspect?url=/%zz", "", "cannot read the query"},
		{"GET", "/inspect?url=/&header=de", "", `header "de"`},
		{"GET", "/inspect?url=/" + strings.Repeat("a", 16<<10), "", "over 16384 bytes"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			s := &site{admin: s.admin, t: t}
			wantError(t, s.do(cmp.Or(c.method, "POST"), c.target, c.body), http.StatusBadRequest, c.cause)
		})
	}
	rig.Equal(t, "purges", s.Pods[0].Stats().Purges, 0)
}

func TestRedisDown(t *testing.T) {
	s := start(t, rig.Frameworks[0], rig.Config{Proxied: true})
	pod := s.Pods[0]
	pod.Get("/items/1")
	pod.Get("/items/2")
	pod.Proxy.Set(redistest.Cut)
	found := s.inspect("/items/1")
	rig.Equal(t, "found in memory, with a warning", len(found.Stored) == 1 && found.Warning != "", true)

	wantError(t, s.do("POST", "/purge", `{"paths": ["/items/3"]}`), http.StatusServiceUnavailable, "this instance only")
	wantError(t, s.do("POST", "/purge", `{"tags": ["item:1"], "paths": ["/items/2"]}`), http.StatusServiceUnavailable, "this instance only")
	rig.Equal(t, "left in memory", len(s.inspect("/items/1").Stored)+len(s.inspect("/items/2").Stored), 0)
}

func TestClosedCache(t *testing.T) {
	s := start(t, rig.Frameworks[0], rig.Config{Connect: rig.NoRedis})
	rig.Must(t, s.Pods[0].Close())
	wantError(t, s.do("GET", "/inspect?url=/", ""), http.StatusServiceUnavailable, "closed")
	wantError(t, s.do("POST", "/purge-all", ""), http.StatusServiceUnavailable, "closed")
}
