package corral_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral/internal/rig"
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

// late is outer middleware that adds a field as the head goes by, as session managers do.
func late(name, value string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(lateWriter{w, name, value}, r) })
	}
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
		fleet := f.Start(t, rig.Config{Outer: late("Set-Cookie", "a=b"), Handler: held(gate, 1, with(500))})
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

func timeout(next http.Handler) http.Handler { return http.TimeoutHandler(next, rig.Patience, "") }

var withWriter = withValue(func(w http.ResponseWriter, _ *http.Request) http.ResponseWriter { return w })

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

// visit is request state that earns a cookie if the handler changes it.
type visit struct{ changed bool }

func (v *visit) commit(w http.ResponseWriter, status int) {
	if v.changed {
		w.Header().Set("Set-Cookie", "visit=1")
	}
	w.WriteHeader(status)
}

// Three ways in which hand-written middleware keeps a visit for its cookie.
type (
	holdingWriter struct {
		http.ResponseWriter
		visit *visit
	}
	hookWriter struct {
		http.ResponseWriter
		hook func(http.ResponseWriter, int)
	}
	sessionWriter struct {
		http.ResponseWriter
		request *http.Request
	}
)

func (w holdingWriter) WriteHeader(status int) { w.visit.commit(w.ResponseWriter, status) }
func (w *hookWriter) WriteHeader(status int)   { w.hook(w.ResponseWriter, status) }
func (w *sessionWriter) WriteHeader(status int) {
	visitOf(w.request).commit(w.ResponseWriter, status)
}

func visitOf(r *http.Request) *visit { return r.Context().Value(contextKey{}).(*visit) }

func visiting(wrap func(http.ResponseWriter, *http.Request) http.ResponseWriter) layer {
	return stack(withValue(func(http.ResponseWriter, *http.Request) *visit { return &visit{} }), func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(wrap(w, r), r) })
	})
}

var visitLayers = map[string]layer{
	"holding": visiting(func(w http.ResponseWriter, r *http.Request) http.ResponseWriter { return holdingWriter{w, visitOf(r)} }),
	"hook": visiting(func(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
		return &hookWriter{w, visitOf(r).commit}
	}),
	"session": visiting(func(w http.ResponseWriter, r *http.Request) http.ResponseWriter { return &sessionWriter{w, r} }),
}

func cookieHook(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	return &hookWriter{w, func(w http.ResponseWriter, status int) { visitOf(r).commit(w, status) }}
}

// changingVisit changes the visit in one run.
func changingVisit(in int) rig.Handler {
	return tagged(func(w http.ResponseWriter, r *http.Request, run int) {
		visitOf(r).changed = run == in
		w.WriteHeader(http.StatusOK)
		rig.Numbered(w, r, run)
	})
}

func TestRefreshThatEarnsACookieIsNotShared(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, outer := range visitLayers {
			pod := f.Start(t, rig.Config{Outer: outer, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: changingVisit(2)}).Pods[0]
			pod.Get("/").OK("run 1")
			pod.Get("/").OK("run 1").Because("memory")
			rig.Must(t, pod.Expire(t.Context(), "t"))
			pod.Get("/").OK("run 2").Has("Set-Cookie", "visit=1")
			pod.Get("/").OK("run 3").Has("Set-Cookie")
		}
	})
}

func TestRequestThatIsGivenACookieStartsNoRefresh(t *testing.T) {
	outer := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if id := r.Header.Get("New-Visitor"); id != "" {
				w, r = lateWriter{w, "Set-Cookie", "id=" + id}, r.WithContext(context.WithValue(r.Context(), contextKey{}, id))
			}
			next.ServeHTTP(w, r)
		})
	}
	inBubble(t, rig.Config{Outer: outer, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
		fmt.Fprint(w, run, " for ", r.Context().Value(contextKey{}))
	}}, func(_ *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		pod.Get("/").OK("1 for <nil>")
		time.Sleep(2 * time.Minute)
		pod.Get("/", "New-Visitor", "7").OK("1 for <nil>").Has("Set-Cookie", "id=7")
		time.Sleep(time.Second)
		pod.Get("/", "New-Visitor", "8", "If-None-Match", "*").Want(304, "").Has("Set-Cookie", "id=8")
		time.Sleep(time.Second)
		pod.Get("/").OK("1 for <nil>")
		time.Sleep(time.Second)
		pod.Get("/").OK("2 for <nil>")
	})
}

func TestWritersThatShareNothingLeaveTheRefreshInTheBackground(t *testing.T) {
	parameters := withValue(func(http.ResponseWriter, *http.Request) map[string]string { return map[string]string{} })
	outer := stack(parameters, late("Server", "shop"), timeout, buffering, withValue(func(http.ResponseWriter, *http.Request) *visit { return &visit{} }))
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: outer, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: changingVisit(2)}).Pods[0]
		rig.Fetch(t, pod.URL()).OK("run 1")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		rig.Fetch(t, pod.URL()).OK("run 1").Because("stale-while-revalidate")
		pod.AwaitBody("/", "run 2")
	})
}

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
			fleet := f.Start(t, rig.Config{Outer: outer, Handler: held(gate, 1, rig.Numbered)})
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
	discard
	looks int
}

func (w *watchedWriter) Header() http.Header { w.looks++; return w.discard.Header() }

func TestUnknownWritersAreLeftAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		h, beneath := http.Header{}, &watchedWriter{discard: discard{}}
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

// logWriter copies the body for a log, and sets no cookie.
type logWriter struct {
	http.ResponseWriter
	body bytes.Buffer
	user *userSession
}

type userSession struct{}

func TestWriterThatCopiesTheBodyHoldsNothingBack(t *testing.T) {
	logging := visiting(func(w http.ResponseWriter, _ *http.Request) http.ResponseWriter {
		return &logWriter{w, bytes.Buffer{}, &userSession{}}
	})
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: logging, Handler: changingVisit(1)}).Pods[0]
		pod.Get("/").OK("run 1")
		pod.Get("/").OK("run 1")
	})
}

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

func TestSessionLayerBehindAHeldHeadKeepsResponsesPrivate(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, holder := range []layer{timeout, buffering} {
			session := visitLayers["session"]
			for _, outer := range []layer{session, visiting(cookieHook)} {
				pod := f.Start(t, rig.Config{Outer: stack(outer, holder), Handler: changingVisit(1)}).Pods[0]
				pod.Get("/").OK("run 1").Has("Set-Cookie", "visit=1").Because("unseen-cookie")
				pod.Get("/").OK("run 2")
			}
			for _, c := range []rig.Config{{Outer: stack(holder, session)}, {Outer: stack(session, holder), Policy: policy{Public: true}}} {
				pod := f.Start(t, c).Pods[0]
				pod.Get("/").OK("run 1")
				pod.Get("/").OK("run 1")
			}
		}
	})
}

// tokenWriter sends, as a cookie, the token that its middleware gave the handler.
type tokenWriter struct {
	http.ResponseWriter
	token string
}

func (w tokenWriter) WriteHeader(status int) {
	w.Header().Set("Set-Cookie", w.token)
	w.ResponseWriter.WriteHeader(status)
}

func lateToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := rand.Text()
		next.ServeHTTP(tokenWriter{w, "csrf=" + token}, r.WithContext(context.WithValue(r.Context(), contextKey{}, token)))
	})
}

type byteTokenWriter struct {
	http.ResponseWriter
	token []byte
}

func lateByteToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := []byte(rand.Text())
		next.ServeHTTP(byteTokenWriter{w, token}, r.WithContext(context.WithValue(r.Context(), contextKey{}, token)))
	})
}

// savingAfterwards holds the response in a plain buffer until it has set its cookie.
func savingAfterwards(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		buffering(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), contextKey{}, &userSession{})))
			w.Header().Set("Set-Cookie", "saved=1")
		})).ServeHTTP(w, r)
	})
}

func TestResponseThatReadsAHeldWritersStateIsPrivate(t *testing.T) {
	reading := func(w http.ResponseWriter, r *http.Request, run int) {
		if r.URL.Path == "/reads" {
			_ = r.Context().Value(contextKey{})
		}
		rig.Numbered(w, r, run)
	}
	for name, outer := range map[string]layer{
		"pointer": stack(visitLayers["holding"], timeout), "hook": stack(visitLayers["hook"], buffering),
		"token": stack(lateToken, timeout), "bytes": stack(lateByteToken, timeout), "afterwards": savingAfterwards,
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				pod := f.Start(t, rig.Config{Outer: outer, Handler: tagged(reading), Policy: policy{StaleWhileRevalidate: time.Hour}}).Pods[0]
				pod.Get("/reads").OK("run 1").Because("unseen-cookie")
				pod.Get("/reads").OK("run 2")

				pod.Get("/").OK("run 3")
				pod.Get("/").OK("run 3")
				rig.Must(t, pod.Expire(t.Context(), "t"))
				pod.Get("/").OK("run 4") // only a foreground run shows what the handler reads
			})
		})
	}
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

func wrapping(wrap func(http.ResponseWriter, *http.Request) http.ResponseWriter) layer {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(wrap(w, r), r) })
	}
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
		for _, c := range []rig.Config{{Outer: byValue}, {Outer: audited}, {Outer: guarded, Policy: policy{Public: true}}} {
			pod := f.Start(t, c).Pods[0]
			pod.Get("/").OK("run 1")
			pod.Get("/").OK("run 1")
		}
	})
}

// flashWriter is itself the state that its middleware gives the handler.
type flashWriter struct {
	http.ResponseWriter
	visit visit
}

func (w *flashWriter) WriteHeader(status int) { w.visit.commit(w.ResponseWriter, status) }

func TestStateInsideAHeldWriterCounts(t *testing.T) {
	flash := stack(wrapping(func(w http.ResponseWriter, _ *http.Request) http.ResponseWriter {
		return &flashWriter{ResponseWriter: w}
	}),
		withValue(func(w http.ResponseWriter, _ *http.Request) *visit { return &w.(*flashWriter).visit }))
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: stack(flash, timeout), Handler: changingVisit(1)}).Pods[0]
		pod.Get("/").OK("run 1").Has("Set-Cookie", "visit=1").Because("unseen-cookie")
		pod.Get("/").OK("run 2")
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
		pod := f.Start(t, rig.Config{Outer: outer, Handler: tagged(rig.Numbered), Policy: policy{StaleWhileRevalidate: time.Hour}}).Pods[0]
		pod.Get("/").OK("run 1")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		pod.Get("/", "Guarded", "1").OK("run 2").Because("unseen-cookie")
		pod.Get("/").OK("run 3")
	})
}
