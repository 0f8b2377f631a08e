package scenarios

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

type layer = func(http.Handler) http.Handler

// stack joins middleware, the outermost first.
func stack(layers ...layer) layer {
	return func(h http.Handler) http.Handler {
		for _, l := range slices.Backward(layers) {
			h = l(h)
		}
		return h
	}
}

// wrapping is outer middleware that replaces the writer.
func wrapping(wrap func(http.ResponseWriter, *http.Request) http.ResponseWriter) layer {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(wrap(w, r), r) })
	}
}

// late is outer middleware that adds a field as the head goes by, as session managers do.
func late(name, value string) layer {
	return wrapping(func(w http.ResponseWriter, _ *http.Request) http.ResponseWriter { return lateWriter{w, name, value} })
}

type lateWriter struct {
	http.ResponseWriter
	name, value string
}

func (w lateWriter) WriteHeader(status int) {
	w.Header().Add(w.name, w.value)
	w.ResponseWriter.WriteHeader(status)
}

func TestFailurePageWithALateCookieIsNotShared(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Outer: late("Set-Cookie", "a=b"), Handler: rig.Held(gate, 1, rig.With(500))})
		herd := fleet.Herd(5, "/")
		fleet.AwaitWaiting(4)
		gate.Open()
		pages := 0
		for _, reply := range herd.Wait() {
			pages += strings.Count(reply.Body, "run")
		}
		rig.Equal(t, "clients that got a handler's page", pages, 2)
	})
}

func TestOuterCookieCountsUnlessPublic(t *testing.T) {
	for name, outer := range map[string]func(http.Handler) http.Handler{
		"early": before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "late=1") }),
		"late":  late("Set-Cookie", "late=1"),
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				pod := f.Start(t, rig.Config{Outer: outer}).Pods[0]
				pod.Get("/").OK("run 1")
				pod.Get("/").OK("run 2").Has("Set-Cookie", "late=1")

				pod = f.Start(t, rig.Config{Outer: outer, Policy: policy{Public: true}}).Pods[0]
				pod.Get("/").OK("run 1")
				pod.Get("/").OK("run 1").Has("Set-Cookie", "late=1")
			})
		})
	}
}

func TestIgnoredCookieFromOuterMiddlewareDoesNotCount(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		early := before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "visit=1; Path=/") })
		for _, outer := range []layer{early, late("Set-Cookie", "visit=1; Path=/")} {
			pod := f.Start(t, rig.Config{Outer: outer, Policy: policy{IgnoreCookies: []string{"visit"}}}).Pods[0]
			pod.Get("/").OK("run 1")
			pod.Get("/").OK("run 1").Has("Set-Cookie", "visit=1; Path=/")
		}
	})
}

func timeout(next http.Handler) http.Handler { return http.TimeoutHandler(next, rig.Patience, "") }

// buffering holds the whole response back, as compressors hold a short one.
func buffering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		held := &bufferWriter{ResponseWriter: w, status: http.StatusOK}
		next.ServeHTTP(held, r)
		w.WriteHeader(held.status)
		w.Write(held.body.Bytes())
	})
}

type bufferWriter struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (w *bufferWriter) WriteHeader(status int)      { w.status = status }
func (w *bufferWriter) Write(p []byte) (int, error) { return w.body.Write(p) }

func TestCookieOutsideAPublicPolicyCountsForAnInnerOne(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		nested := rig.Framework{Mount: func(c *middleware.Cache, p policy, h http.Handler) http.Handler {
			return f.Mount(c, policy{Public: true}, c.Handler(p)(h))
		}}
		pod := nested.Start(t, rig.Config{Outer: before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "a=b") })}).Pods[0]
		pod.Get("/").OK("run 1")
		pod.Get("/").OK("run 2")
	})
}

// lateToken sends, as a cookie, the token that it gave the handler.
func lateToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := rand.Text()
		next.ServeHTTP(lateWriter{w, "Set-Cookie", "csrf=" + token}, r.WithContext(context.WithValue(r.Context(), contextKey{}, token)))
	})
}

// savingAfterwards holds the response in a plain buffer until it has set its cookie.
func savingAfterwards(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		buffering(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), contextKey{}, new("session"))))
			w.Header().Set("Set-Cookie", "saved=1")
		})).ServeHTTP(w, r)
	})
}

func TestResponseThatReadsWhatALateCookieCarriesIsPrivate(t *testing.T) {
	reading := func(w http.ResponseWriter, r *http.Request, run int) {
		if r.URL.Path == "/reads" {
			_ = r.Context().Value(contextKey{})
		}
		rig.Numbered(w, r, run)
	}
	for name, outer := range map[string]layer{
		"timeout": stack(lateToken, timeout), "buffer": stack(lateToken, buffering), "afterwards": savingAfterwards,
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				pod := f.Start(t, rig.Config{Outer: outer, Handler: reading}).Pods[0]
				pod.Get("/reads").OK("run 1").Because("context-value")
				pod.Get("/reads").OK("run 2")
				pod.Get("/").OK("run 3")
				pod.Get("/").OK("run 3")
			})
		})
	}
}

func TestLeaderThatLeavesBehindATimeoutCausesNoStampede(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Outer: timeout, Handler: rig.Held(gate, 1, rig.Numbered)})
		ctx, leave := context.WithCancel(t.Context())
		leader := fleet.Pods[0].Go(ctx, "/")
		fleet.AwaitRuns(1)
		herd := fleet.Herd(10, "/")
		fleet.AwaitWaiting(10)
		leave()
		leader.Wait()
		gate.Open()
		herd.Want(200, "run 1")
	})
}
