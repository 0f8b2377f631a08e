package scenarios

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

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

// wantCached checks that each set-up answers a second request from the first one's run.
func wantCached(t *testing.T, f rig.Framework, configs ...rig.Config) {
	t.Helper()
	for _, c := range configs {
		pod := f.Start(t, c).Pods[0]
		pod.Get("/").OK("run 1")
		pod.Get("/").OK("run 1")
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
	return stack(withValue(func(http.ResponseWriter, *http.Request) *visit { return &visit{} }), wrapping(wrap))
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
	return rig.Tagged(func(w http.ResponseWriter, r *http.Request, run int) {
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
		wantCached(t, f, rig.Config{Outer: logging, Handler: changingVisit(1)})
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
			wantCached(t, f, rig.Config{Outer: stack(holder, session)}, rig.Config{Outer: stack(session, holder), Policy: policy{Public: true}})
		}
	})
}

// lateToken sends, as a cookie, the token that it gave the handler.
func lateToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := rand.Text()
		next.ServeHTTP(lateWriter{w, "Set-Cookie", "csrf=" + token}, r.WithContext(context.WithValue(r.Context(), contextKey{}, token)))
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
				pod := f.Start(t, rig.Config{Outer: outer, Handler: rig.Tagged(reading), Policy: policy{StaleWhileRevalidate: time.Hour}}).Pods[0]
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
