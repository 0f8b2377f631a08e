package compat

import (
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/gin-gonic/gin"
	"github.com/klauspost/compress/zstd"
	"github.com/rs/zerolog"
	"github.com/rs/zerolog/hlog"
	"go.opentelemetry.io/otel/baggage"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// shop is a stack that runs on a fleet.
type shop struct {
	stack
	*rig.Fleet
	t    *testing.T
	edge edge
	// personal makes the handler greet its user.
	personal bool

	sessions       *scs.SessionManager
	log, corralLog *rig.Log
	runs, requests atomic.Int64
	gate           atomic.Pointer[rig.Gate]
}

// instance is a shop on one pod. Its middleware tags each response with "t".
type instance struct {
	*shop
	cached    layer
	cachedGin []gin.HandlerFunc
}

func openShop(t *testing.T, st stack, e edge, personal bool) *shop {
	s := &shop{stack: st, t: t, edge: e, personal: personal, sessions: scs.New(), log: &rig.Log{}, corralLog: &rig.Log{}}
	s.Fleet = rig.Framework{Mount: func(cache *middleware.Cache, p middleware.Policy, _ http.Handler) http.Handler {
		handler := cache.Handler(p)
		return st.build(instance{s, func(next http.Handler) http.Handler {
			return handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				middleware.Tag(w, "t")
				next.ServeHTTP(w, r)
			}))
		}, []gin.HandlerFunc{gincache.New(cache, p), func(c *gin.Context) { middleware.Tag(c.Writer, "t") }}})
	}}.Start(t, rig.Config{
		Pods:    2,
		Options: middleware.Options{Logger: s.corralLog.Logger()},
		Policy:  middleware.Policy{StaleWhileRevalidate: time.Hour, IgnoreCookies: st.ignoreCookies},
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("corral's log:\n%s", s.corralLog)
		}
	})
	return s
}

// load is the work of every stack's handler. The prose makes it worth compressing.
func (s *shop) load(ctx context.Context, id string, user func() string) string {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	_, span := traces.Tracer("shop").Start(ctx, "query")
	defer span.End()

	gate, run := s.gate.Load(), s.runs.Add(1)
	if gate != nil {
		gate.Pass()
	}
	if s.personal {
		return fmt.Sprint("item ", id, " for ", cmp.Or(user(), guest), "|", prose)
	}
	return fmt.Sprint("item ", id, " run ", run, "|", prose)
}

const guest = "a guest"

// hold makes runs wait until the result is called.
func (s *shop) hold() func() {
	gate := rig.NewGate(s.t)
	s.gate.Store(&gate)
	return gate.Open
}

func (s *shop) awaitRuns(n int64) {
	s.t.Helper()
	rig.Until(s.t, fmt.Sprint(n, " runs have started"), func() bool { return s.runs.Load() >= n })
}

// visit starts a request with the headers of a new visitor.
func (s *shop) visit(pod *rig.Pod, id, user string, header ...string) rig.Call {
	n := int(s.requests.Add(1))
	if user != guest {
		header = append(s.login(s, user), header...)
	}
	return pod.Go(context.Background(), fmt.Sprintf(cmp.Or(s.target, "/items/%s"), id), slices.Concat(browser(n, s.api), s.edge(n), header)...)
}

// read waits for a reply, and leaves in its body what load put before the prose.
func (s *shop) read(call rig.Call) rig.Reply {
	s.t.Helper()
	reply := call.Wait()
	var body io.Reader = strings.NewReader(reply.Body)
	switch reply.Header.Get("Content-Encoding") {
	case "gzip":
		reader, err := gzip.NewReader(body)
		rig.Must(s.t, err)
		body = reader
	case "zstd":
		reader, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
		rig.Must(s.t, err)
		defer reader.Close()
		body = reader
	}
	text, err := io.ReadAll(body)
	reply.Body, _, _ = strings.Cut(strings.TrimPrefix(string(text), `"`), "|"+prose)
	reply.Err = err
	return reply
}

func (s *shop) get(pod *rig.Pod, id, user string, header ...string) rig.Reply {
	s.t.Helper()
	return s.read(s.visit(pod, id, user, header...))
}

func eachStack(t *testing.T, scenario func(*testing.T, stack)) {
	for name, st := range stacks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, st)
		})
	}
}

func TestPlainPageRunsOnceAndRefreshesInTheBackground(t *testing.T) {
	eachStack(t, func(t *testing.T, st stack) {
		for name, e := range edges {
			t.Run(name, func(t *testing.T) {
				s := openShop(t, st, e, false)
				// Each pod may need one run to learn what the handler asks for.
				s.get(s.Pods[0], "a", guest).OK("item a run 1")
				s.get(s.Pods[1], "b", guest).OK("item b run 2")

				release := s.hold()
				herd := make([]rig.Call, 12)
				for i := range herd {
					user := guest
					if st.hidesLogin && i%3 == 0 {
						user = fmt.Sprint("member", i)
					}
					herd[i] = s.visit(s.Pods[i/2%2], "c", user)
				}
				rig.Until(t, "the herd has arrived", func() bool {
					return s.runs.Load()-2+s.Pods[0].Stats().Waiting+s.Pods[1].Stats().Waiting == int64(len(herd))
				})
				release()
				for _, call := range herd {
					s.read(call).OK("item c run 3")
				}
				if rig.Equal(t, "runs", s.runs.Load(), 3); t.Failed() {
					return
				}

				rig.Must(t, s.Pods[0].Expire(t.Context(), "t"))
				release = s.hold()
				s.get(s.Pods[0], "c", guest).OK("item c run 3").Because("stale-while-revalidate")
				s.awaitRuns(4)
				rig.Equal(t, "runs that reached their logger", strings.Count(s.log.String(), loading), 4)
				release()
				rig.Until(t, "the refresh is stored", func() bool { return s.get(s.Pods[0], "c", guest).Body == "item c run 4" })
				rig.Equal(t, "corral warns", strings.Contains(s.corralLog.String(), "level=WARN"), false)
				for _, route := range s.Pods[0].Stats().Routes {
					rig.Equal(t, "advice", fmt.Sprint(route.Advice), "[]")
				}
			})
		}
	})
}

func TestPersonalPageIsNeverShared(t *testing.T) {
	eachStack(t, func(t *testing.T, st stack) {
		for _, order := range [][]string{{"ann", "bob", guest}, {guest, "ann", "bob"}} {
			s := openShop(t, st, edges["tracers"], true)
			for _, user := range order {
				// The new pod has never run the route.
				for _, pod := range []*rig.Pod{s.Pods[0], s.Add(), s.Pods[0]} {
					s.get(pod, "a", user).OK("item a for " + user)
				}
			}

			// A herd behind a leader of each kind, on pods that know the route and pods that do not.
			for _, pods := range [][]*rig.Pod{{s.Pods[0], s.Pods[2]}, {s.Add(), s.Add()}} {
				id, before, release := fmt.Sprint("b", s.requests.Load()), s.runs.Load(), s.hold()
				users := slices.Concat(order, order)
				herd := []rig.Call{s.visit(pods[0], id, users[0])}
				s.awaitRuns(before + 1)
				for i, user := range users[1:] {
					herd = append(herd, s.visit(pods[i%2], id, user))
				}
				rig.Until(t, "the herd has arrived", func() bool {
					return s.runs.Load()-before+pods[0].Stats().Waiting+pods[1].Stats().Waiting == int64(len(herd))
				})
				release()
				for i, call := range herd {
					s.read(call).OK("item " + id + " for " + users[i])
				}
			}
		}
	})
}

func TestGuestsShareThePageThatWouldGreetAMember(t *testing.T) {
	s := openShop(t, stacks["chi and its middleware, JWT"], edges["Cloudflare"], true)
	for range 3 {
		s.get(s.Pods[0], "a", guest).OK("item a for " + guest)
		s.get(s.Pods[0], "a", "ann").OK("item a for ann").Because("context-value")
	}
	rig.Equal(t, "runs", s.runs.Load(), 1+3)
}

func TestCSRFTokenIsNeverShared(t *testing.T) {
	s := openShop(t, stacks["gorilla's CSRF"], edges["tracers"], true)
	s.target = "/form?%s"
	pages := map[string]bool{}
	for i := range 4 {
		reply := s.get(s.Pods[i%2], "a", guest).Because("context-value")
		pages[reply.Body] = true
	}
	rig.Equal(t, "different tokens", len(pages), 4)
}

func TestCountryAndDeviceAreInTheKey(t *testing.T) {
	for _, name := range []string{"CF-IPCountry", "CF-Device-Type", "CloudFront-Viewer-Country", "CloudFront-Is-Mobile-Viewer", "Sec-CH-UA-Model"} {
		t.Run(name, func(t *testing.T) {
			s := openShop(t, stacks["chi and its middleware, JWT"], edges["Cloudflare"], false)
			for range 2 {
				s.get(s.Pods[0], "a", guest, name, "one").OK("item a run 1")
				s.get(s.Pods[0], "a", guest, name, "another").OK("item a run 2")
			}
			rig.Equal(t, "the log names it", strings.Contains(s.corralLog.String(), http.CanonicalHeaderKey(name)), true)
		})
	}
}

func TestHitRepeatsNoRequestIDOrCookie(t *testing.T) {
	eachStack(t, func(t *testing.T, st stack) {
		s := openShop(t, st, edges["Cloudflare"], false)
		first, second := s.get(s.Pods[0], "a", guest), s.get(s.Pods[0], "a", guest).Because("memory")
		for _, name := range []string{"X-Request-Id", "Request-Id", "Set-Cookie"} {
			for _, value := range second.Header[name] {
				rig.Equal(t, name+" is repeated", slices.Contains(first.Header[name], value), false)
			}
		}
	})
}

func TestOuterCookieThatStopsCachingIsNamed(t *testing.T) {
	st := stacks["gorilla's CSRF"]
	st.ignoreCookies = nil
	s := openShop(t, st, edges["tracers"], false)
	s.get(s.Pods[0], "a", guest).OK("item a run 1").Because("set-cookie")
	s.get(s.Pods[0], "a", guest).OK("item a run 2").Because("set-cookie")
	for _, word := range []string{"_gorilla_csrf", "IgnoreCookies"} {
		rig.Equal(t, "the log says "+word, strings.Contains(s.corralLog.String(), word), true)
	}
}

// Services put users and tenants in a trace's baggage.
func TestBaggageIsPersonal(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: traced, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			io.WriteString(w, baggage.FromContext(r.Context()).Member("user").Value())
		}}).Pods[0]
		pod.Get("/").OK("")
		pod.Get("/", "Baggage", "user=ann").OK("ann")
		pod.Get("/", "Baggage", "user=bob").OK("bob")
	})
}

// zerolog's UpdateContext changes a logger in place and takes no lock, so a
// refresh that shared the request's would race with the access log.
func TestRefreshHasItsOwnZerolog(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var logged rig.Log
		loggers := make(chan *zerolog.Logger, 1)
		pod := f.Start(t, rig.Config{
			Policy: middleware.Policy{StaleWhileRevalidate: time.Hour},
			Outer: func(next http.Handler) http.Handler {
				return hlog.NewHandler(zerolog.New(&logged))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if next.ServeHTTP(w, r); r.Header.Get("X-Request-Id") == "starter" {
						loggers <- hlog.FromRequest(r)
					}
				}))
			},
			Handler: rig.Tagged(func(w http.ResponseWriter, r *http.Request, run int) {
				hlog.FromRequest(r).UpdateContext(func(c zerolog.Context) zerolog.Context { return c.Int("run", run) })
				rig.Numbered(w, r, run)
			}),
		}).Pods[0]
		pod.Get("/").OK("run 1")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		pod.Get("/", "X-Request-Id", "starter").OK("run 1")
		pod.AwaitBody("/", "run 2")
		rig.Receive(t, "the request's logger", loggers).Log().Send()
		rig.Equal(t, "the request's log line", logged.String(), "{}\n")
	})
}
