package scenarios

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// wantPurgeable fails the test if a page outlives the purge of the tag "t".
func wantPurgeable(t *testing.T, fleet *rig.Fleet) {
	t.Helper()
	fleet.Pods[0].Get("/").OK("run 1")
	rig.Must(t, fleet.Pods[0].Purge(t.Context(), "t"))
	fleet.Add().Get("/").OK("run 2")
}

func TestTagOnAWriterFromOutsideTheCacheIsNotLost(t *testing.T) {
	between := map[string]wrapper{"next to the cache": func(h http.Handler) http.Handler { return h }, "beyond a wrapper": opaque}
	eachCase(t, between, func(t *testing.T, f rig.Framework, between wrapper) {
		var outer atomic.Value
		keep := before(func(w http.ResponseWriter, _ *http.Request) { outer.Store(w) })
		wantPurgeable(t, f.Start(t, rig.Config{
			Outer: func(h http.Handler) http.Handler { return keep(between(h)) },
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				middleware.Tag(outer.Load().(http.ResponseWriter), "t")
				rig.Numbered(w, r, run)
			},
		}))
	})
}

func TestTagOnAnOuterWriterAfterTheBodyIsNotLost(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var outer atomic.Value
		wantPurgeable(t, f.Start(t, rig.Config{
			Outer: before(func(w http.ResponseWriter, _ *http.Request) { outer.Store(w) }),
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				rig.Numbered(w, r, run)
				middleware.Tag(outer.Load().(http.ResponseWriter), "t")
			},
		}))
	})
}

func TestTagByOuterMiddlewareIsNotLost(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		wantPurgeable(t, f.Start(t, rig.Config{Outer: before(func(w http.ResponseWriter, _ *http.Request) { middleware.Tag(w, "t") })}))
	})
}

func TestTagThroughInnerMiddlewareIsNotLost(t *testing.T) {
	eachCase(t, map[string]wrapper{"a wrapper": opaque, "a timeout": timeLimit}, func(t *testing.T, f rig.Framework, inner wrapper) {
		wantPurgeable(t, f.Start(t, rig.Config{Handler: inside(inner, rig.Tagged(rig.Numbered))}))
	})
}

// opaque wraps the writer in one that has no Unwrap.
func opaque(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
}
