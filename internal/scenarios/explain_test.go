package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// explains fails the test unless Explain says want, changes no figure, and agrees with the request that follows.
func explains(t *testing.T, pod *rig.Pod, want, target string, header ...string) middleware.Explanation {
	t.Helper()
	before := pod.Stats()
	e, _ := pod.Explain(rig.NewRequest(http.MethodGet, target, "", header...))
	after := pod.Stats()
	rig.Equal(t, "figures after Explain", fmt.Sprint(after.Routes, after.MemoryEntries), fmt.Sprint(before.Routes, before.MemoryEntries))
	rig.Equal(t, fmt.Sprint(target, header), fmt.Sprint(e.Outcome, " ", e.Reason), want)
	rig.Equal(t, "it has a meaning", e.Reason.Meaning() != "", true)
	pod.Get(target, header...).Because(string(e.Reason))
	return e
}

func wantNote(t *testing.T, e middleware.Explanation, words string) {
	t.Helper()
	if notes := strings.Join(e.Notes, " "); !strings.Contains(notes, words) {
		t.Errorf("notes: got %q, want %q", notes, words)
	}
}

func TestExplainAgreesWithTheRequest(t *testing.T) {
	handlers := map[string]rig.Handler{
		"1": rig.Numbered, "secret": rig.With(200, "Cache-Control", "no-store"), "missing": rig.With(404), "broken": rig.With(500),
		"words": rig.With(200, "Vary", "Accept-Language"), "open": rig.With(200, "Cache-Control", "public, max-age=60"),
	}
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{
			Pods:   2,
			Policy: policy{StaleWhileRevalidate: time.Hour, ClientControl: true, Skip: func(r *http.Request) bool { return r.URL.Query().Has("preview") }},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				middleware.Tag(w, r.URL.Path)
				handlers[r.PathValue("id")](w, r, run)
			},
		})
		pod, other := fleet.Pods[0], fleet.Pods[1]
		wantNote(t, explains(t, pod, "miss cold", "/items/1"), "may not be behind the cache")
		rig.Equal(t, "the copy's source", explains(t, pod, "hit memory", "/items/1").Copy.Source, "memory")
		rig.Equal(t, "the copy's source", explains(t, other, "hit redis", "/items/1").Copy.Source, "redis")
		wantNote(t, explains(t, pod, "miss cold", "/items/1?page=2"), "assumes that it sends the URL to /items/")
		wantNote(t, explains(t, pod, "miss cold", "/items/1", "X-Theme", "dark"), "X-Theme is in the key")
		explains(t, pod, "bypass credentials", "/items/1", "Cookie", "session=1")
		explains(t, pod, "bypass credentials", "/items/1", "Cookie", "session=1")
		explains(t, pod, "bypass skip", "/items/1?preview")
		explains(t, pod, "miss reload", "/items/1", "Cache-Control", "no-cache")
		explains(t, pod, "refused only-if-cached", "/items/1?new", "Cache-Control", "only-if-cached")
		rig.Must(t, pod.Purge(t.Context(), "/items/1"))
		explains(t, pod, "miss purged", "/items/1")

		for id, want := range map[string]string{"secret": "miss no-store", "missing": "miss status", "broken": "miss handler-error"} {
			pod.Get("/items/" + id)
			wantNote(t, explains(t, pod, want, "/items/"+id), "how the last run")
		}
		explains(t, other, "miss no-store", "/items/secret")

		pod.Get("/items/words", "Accept-Language", "de")
		explains(t, pod, "hit memory", "/items/words", "Accept-Language", "de")
		wantNote(t, explains(t, pod, "miss cold", "/items/words", "Accept-Language", "fr"), "Each value of Accept-Language")
		pod.Get("/items/open")
		explains(t, pod, "hit memory", "/items/open", "Authorization", "Bearer x")
		rig.Must(t, pod.Expire(t.Context(), "/items/1"))
		explains(t, pod, "stale stale-while-revalidate", "/items/1")
	})
}

func TestExplainFindsThePolicyOfTheURL(t *testing.T) {
	type user struct{}
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		routed := rig.Framework{Mount: func(cache *middleware.Cache, p policy, h http.Handler) http.Handler {
			public, skipped, personal := p, p, p
			public.Public, skipped.Skip = true, func(*http.Request) bool { return true }
			personal.Partition = func(r *http.Request) string { return r.Context().Value(user{}).(string) }
			mux := http.NewServeMux()
			mux.Handle("/", cache.Handler(p)(h))
			mux.Handle("GET /live/{rest...}", cache.Handler(skipped)(h))
			mux.Handle("/me", cache.Handler(personal)(h))
			mux.Handle("/items/", f.Mount(cache, public, h))
			return mux
		}}
		fleet := routed.Start(t, rig.Config{Pods: 2, Outer: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), user{}, "ann")))
			})
		}})
		pod := fleet.Pods[0]
		e, _ := pod.Explain(rig.NewRequest(http.MethodGet, "/live/a", ""))
		wantNote(t, e, "Any of 4 policies")
		for _, target := range []string{"/", "/live/a", "/me", "/items/1"} {
			pod.Get(target)
		}
		explains(t, pod, "bypass skip", "/live/b/c")
		explains(t, pod, "bypass credentials", "/about", "Cookie", "a=1")
		explains(t, pod, "miss cold", "/items/2", "Cookie", "a=1")
		explains(t, fleet.Pods[1], "hit redis", "/items/2", "Cookie", "a=1")
		e, _ = pod.Explain(rig.NewRequest(http.MethodGet, "/me", ""))
		rig.Equal(t, "the route, the reason and the copies", fmt.Sprint(e.Route, e.Reason, len(e.Stored)), "/me1")
		wantNote(t, e, "Partition needs a real request")
	})
}

func TestExplainDuringARunAndAnOutage(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Proxied: true, Options: options{OfflineTTL: time.Second}, Handler: rig.Held(gate, 1, rig.Numbered)})
		pod := fleet.Pods[0]
		call := pod.Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		e, _ := pod.Explain(rig.NewRequest(http.MethodGet, "/", ""))
		rig.Equal(t, "during the run", e.Outcome, middleware.Shared)
		gate.Open()
		call.Wait()
		pod.Proxy.Set(redistest.Cut)
		rig.Until(t, "the copy is of no more use", func() bool {
			e, err := pod.Explain(rig.NewRequest(http.MethodGet, "/", ""))
			return err != nil && e.Outcome == middleware.Miss
		})
		explains(t, pod, "miss redis-error", "/")
	})
}
