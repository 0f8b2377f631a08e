package scenarios

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

// These tests put the cache behind writers that keep a header of their own, as timeouts do.

func TestFieldsSetOutsideATimeoutCount(t *testing.T) {
	cookie := before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("set-cookie", "a=b") })
	vary := before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Vary", "Accept-Language") })
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: stack(cookie, timeout, late("Server", "shop"))}).Pods[0]
		pod.Get("/").OK("run 1").Because("set-cookie")
		pod.Get("/").OK("run 2").Has("Set-Cookie", "a=b")

		pod = f.Start(t, rig.Config{Outer: stack(cookie, timeout), Policy: policy{Public: true}}).Pods[0]
		pod.Get("/").OK("run 1")
		pod.Get("/").OK("run 1").Has("Set-Cookie", "a=b")

		fleet := f.Start(t, rig.Config{Pods: 2, Outer: stack(vary, timeout), Handler: echo("Accept-Language")})
		for _, pod := range slices.Concat(fleet.Pods, fleet.Pods) {
			pod.Get("/", "Accept-Language", "de").OK("for de")
			pod.Get("/", "Accept-Language", "fr").OK("for fr")
		}
		fleet.WantRuns(2)
	})
}

func TestCookieSetThroughAWriterOutsideATimeoutIsPrivate(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: stack(withWriter, timeout), Policy: policy{Public: true}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			r.Context().Value(contextKey{}).(http.ResponseWriter).Header().Set("Set-Cookie", "a=b")
			rig.Numbered(w, r, run)
		}}).Pods[0]
		pod.Get("/").OK("run 1").Because("set-cookie")
		pod.Get("/").OK("run 2")
	})
}

func TestRequestThatHasTimedOutRunsNoHandler(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate, served := rig.NewGate(t), make(chan struct{})
		afterGate := func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer close(served)
				gate.Pass()
				next.ServeHTTP(w, r.WithContext(context.WithoutCancel(r.Context())))
			})
		}
		atOnce := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, 0, "late") }
		fleet := f.Start(t, rig.Config{Outer: stack(atOnce, afterGate)})
		fleet.Pods[0].Get("/").Want(503, "late")
		gate.Open()
		rig.Receive(t, "the request's end", served)
		fleet.WantRuns(0)
	})
}

func TestLeaderThatLeavesBehindATimeoutCausesNoStampede(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		// A handler that can reach the hidden header may have set a cookie there.
		for runs, outer := range map[int]layer{1: timeout, 2: stack(withWriter, timeout)} {
			gate := rig.NewGate(t)
			fleet := f.Start(t, rig.Config{Outer: outer, Handler: rig.Held(gate, 1, rig.Numbered)})
			ctx, leave := context.WithCancel(t.Context())
			leader := fleet.Pods[0].Go(ctx, "/")
			fleet.AwaitRuns(1)
			herd := fleet.Herd(10, "/")
			fleet.AwaitWaiting(10)
			leave()
			leader.Wait()
			gate.Open()
			herd.Want(200, fmt.Sprint("run ", runs))
		}
	})
}

// ownWriter keeps the response to itself, and need not wrap anything.
type ownWriter struct {
	http.ResponseWriter
	header http.Header
}

func (w *ownWriter) Header() http.Header       { return w.header }
func (*ownWriter) WriteHeader(int)             {}
func (*ownWriter) Write(p []byte) (int, error) { return len(p), nil }

// sharedWriter may have given up, and does not say so in a way that corral knows.
type sharedWriter struct {
	ownWriter
	header http.Header
	_      atomic.Bool
}

// watchedWriter counts the looks at its header.
type watchedWriter struct {
	rig.Discard
	looks int
}

func (w *watchedWriter) Header() http.Header { w.looks++; return w.Discard.Header() }

func TestUnknownWritersAreLeftAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		h, beneath := http.Header{}, &watchedWriter{Discard: rig.Discard{}}
		for detail, w := range map[string]http.ResponseWriter{
			"stored; detail=cold": &ownWriter{header: h}, "detail=unseen-cookie": &sharedWriter{ownWriter: ownWriter{beneath, h}, header: h},
		} {
			clear(h)
			f.Start(t, rig.Config{}).Pods[0].Handler.ServeHTTP(w, rig.NewRequest("GET", "/", ""))
			rig.Equal(t, "Cache-Status", h.Get("Cache-Status"), "corral; fwd=uri-miss; "+detail)
		}
		rig.Equal(t, "looks beneath a writer that another goroutine may use", beneath.looks, 0)
	})
}

// valueWriter keeps a header of its own, and is passed by value.
type valueWriter struct {
	inner  http.ResponseWriter
	header http.Header
}

func (w valueWriter) Header() http.Header { return w.header }
func (valueWriter) WriteHeader(int)       {}
func (w valueWriter) Write(p []byte) (int, error) {
	maps.Copy(w.inner.Header(), w.header)
	return w.inner.Write(p)
}

// guardedWriter could be shared between goroutines by rules that corral does not know.
type guardedWriter struct {
	valueWriter
	header http.Header
	_      chan struct{}
}

func guard(w http.ResponseWriter, _ *http.Request) http.ResponseWriter {
	h := http.Header{}
	return &guardedWriter{valueWriter: valueWriter{w, h}, header: h}
}

// auditWriter has a lock and a header, but that is the request's.
type auditWriter struct {
	http.ResponseWriter
	request http.Header
	_       sync.Mutex
}

func TestCookieBeneathAnyOwnHeaderCounts(t *testing.T) {
	cookie := before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "a=b") })
	byValue := wrapping(func(w http.ResponseWriter, _ *http.Request) http.ResponseWriter { return valueWriter{w, http.Header{}} })
	guarded := wrapping(guard)
	audited := wrapping(func(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
		return &auditWriter{ResponseWriter: w, request: r.Header}
	})
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, c := range []struct {
			outer layer
			why   string
		}{
			{stack(cookie, byValue), "set-cookie"}, {stack(cookie, byValue, byValue), "set-cookie"},
			{stack(cookie, timeout, audited), "set-cookie"}, {stack(cookie, guarded), "unseen-cookie"},
		} {
			pod := f.Start(t, rig.Config{Outer: c.outer}).Pods[0]
			pod.Get("/").OK("run 1").Has("Set-Cookie", "a=b").Because(c.why)
			pod.Get("/").OK("run 2")
		}
		wantCached(t, f, rig.Config{Outer: byValue}, rig.Config{Outer: audited}, rig.Config{Outer: guarded, Policy: policy{Public: true}})
	})
}

func TestRefreshBehindAnUnknownTimeoutIsNotShared(t *testing.T) {
	outer := wrapping(func(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
		if r.Header.Get("Guarded") != "" {
			return guard(w, r)
		}
		return w
	})
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: outer, Handler: rig.Tagged(rig.Numbered), Policy: policy{StaleWhileRevalidate: time.Hour}}).Pods[0]
		pod.Get("/").OK("run 1")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		pod.Get("/", "Guarded", "1").OK("run 2").Because("unseen-cookie")
		pod.Get("/").OK("run 3")
	})
}
