package compat

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/gin-contrib/sessions"
	"github.com/gin-contrib/sessions/cookie"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/gorilla/mux"
	"github.com/julienschmidt/httprouter"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestMain(m *testing.M) { rig.Main(m) }

// page is a handler that reads its route parameter when it chooses to.
type page func(w http.ResponseWriter, id func() string)

func (p page) from(id func(*http.Request) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { p(w, func() string { return id(r) }) }
}

func (p page) gin(c *gin.Context) { p(c.Writer, func() string { return c.Param("id") }) }

type setUp struct {
	cache  *middleware.Cache
	policy middleware.Policy
	cached func(http.Handler) http.Handler
	page   page
}

var (
	chiID     = func(r *http.Request) string { return chi.URLParam(r, "id") }
	gorillaID = func(r *http.Request) string { return mux.Vars(r)["id"] }
)

var routers = map[string]struct {
	background bool
	build      func(setUp) http.Handler
}{
	"ServeMux": {true, func(s setUp) http.Handler {
		router := http.NewServeMux()
		router.Handle("GET /users/{id}", s.cached(s.page.from(func(r *http.Request) string { return r.PathValue("id") })))
		return router
	}},
	"chi With": {true, func(s setUp) http.Handler {
		router := chi.NewRouter()
		router.Use(chimiddleware.RequestID, chimiddleware.Timeout(time.Hour))
		router.With(s.cached).Get("/users/{id}", s.page.from(chiID))
		return router
	}},
	"chi Use": {true, func(s setUp) http.Handler {
		router := chi.NewRouter()
		router.Use(s.cached)
		router.Route("/users", func(users chi.Router) { users.Get("/{id}", s.page.from(chiID)) })
		return router
	}},
	"around chi": {true, func(s setUp) http.Handler {
		router := chi.NewRouter()
		router.Get("/users/{id}", s.page.from(chiID))
		return s.cached(router)
	}},
	"gorilla Use": {true, func(s setUp) http.Handler {
		router := mux.NewRouter()
		router.Use(s.cached)
		router.Handle("/users/{id}", s.page.from(gorillaID))
		return router
	}},
	"httprouter": {true, func(s setUp) http.Handler {
		router := httprouter.New()
		router.Handler("GET", "/users/:id", s.cached(s.page.from(func(r *http.Request) string { return httprouter.ParamsFromContext(r.Context()).ByName("id") })))
		return router
	}},
	"Echo WrapMiddleware": {false, func(s setUp) http.Handler {
		router := echo.New()
		router.GET("/users/:id", func(c echo.Context) error {
			s.page(c.Response(), func() string { return c.Param("id") })
			return nil
		}, echo.WrapMiddleware(s.cached))
		return router
	}},
	"gin": {true, func(s setUp) http.Handler {
		router := gin.New()
		router.GET("/users/:id", gincache.New(s.cache, s.policy), s.page.gin)
		return router
	}},
	"around gin": {true, func(s setUp) http.Handler {
		router := gin.New()
		router.GET("/users/:id", s.page.gin)
		return s.cached(router)
	}},
	"behind scs": {true, func(s setUp) http.Handler {
		router := chi.NewRouter()
		router.With(scs.New().LoadAndSave, s.cached).Get("/users/{id}", s.page.from(chiID))
		return router
	}},
	"gin behind sessions": {false, func(s setUp) http.Handler {
		s.policy.Public = true // the session in gin's keys holds the pooled writer
		router := gin.New()
		router.Use(sessions.Sessions("login", cookie.NewStore([]byte("test"))))
		router.GET("/users/:id", gincache.New(s.cache, s.policy), s.page.gin)
		return router
	}},
}

func startRouter(t *testing.T, build func(setUp) http.Handler, p page) *rig.Fleet {
	return rig.Framework{Mount: func(cache *middleware.Cache, policy middleware.Policy, _ http.Handler) http.Handler {
		return build(setUp{cache, policy, cache.Handler(policy), p})
	}}.Start(t, rig.Config{Policy: middleware.Policy{StaleWhileRevalidate: time.Hour}})
}

func TestRefreshKeepsItsOwnParameters(t *testing.T) {
	for name, router := range routers {
		t.Run(name, func(t *testing.T) {
			var runs atomic.Int64
			gate := rig.NewGate(t)
			defer time.AfterFunc(rig.Patience, gate.Open).Stop() // a refresh in the foreground would block the test
			fleet := startRouter(t, router.build, func(w http.ResponseWriter, id func() string) {
				run := runs.Add(1)
				if run == 2 {
					gate.Pass()
				}
				middleware.Tag(w, "t")
				fmt.Fprint(w, "user ", id(), " run ", run)
			})
			fleet.Pods[0].Get("/users/a").OK("user a run 1")
			rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
			pod := fleet.Add() // its very first request starts the refresh
			var starter rig.Call
			if router.background { // on this goroutine, so that the next request gets its pooled state
				pod.Get("/users/a").OK("user a run 1")
			} else {
				starter = pod.Go(t.Context(), "/users/a")
			}
			rig.Until(t, "the refresh has begun", func() bool { return runs.Load() == 2 })
			pod.Get("/users/a").OK("user a run 1")
			pod.Get("/users/b").OK("user b run 3")
			if gate.Open(); !router.background {
				starter.Wait().OK("user a run 2")
			}
			pod.AwaitBody("/users/a", "user a run 2")
		})
	}
}

func TestManyRefreshesNeverCrossRequests(t *testing.T) {
	for name, router := range routers {
		t.Run(name, func(t *testing.T) {
			pod := startRouter(t, router.build, func(w http.ResponseWriter, id func() string) {
				w.Header().Set("Cache-Control", "max-age=0, stale-while-revalidate=60")
				fmt.Fprint(w, "user ", id())
			}).Pods[0]
			var all sync.WaitGroup
			for worker := range 8 {
				all.Go(func() {
					for i := range 200 {
						id := fmt.Sprint((worker + i) % 50)
						pod.Get("/users/" + id).OK("user " + id)
					}
				})
			}
			all.Wait()
			stats := pod.Stats().Routes
			rig.Equal(t, "the route is named by a URL", strings.Contains(fmt.Sprint(stats), "/users/1"), false)
			rig.Until(t, "refreshes have run", func() bool {
				stats = pod.Stats().Routes
				return stats[0].Refreshes+stats[len(stats)-1].Refreshes > 0
			})
		})
	}
}

func TestErrorsThatRoutersRenderAreNotStored(t *testing.T) {
	var failure atomic.Value
	fleet := startRouter(t, func(s setUp) http.Handler {
		s.policy.StaleWhileRevalidate, s.policy.StaleIfError = 0, time.Hour
		cached, router := s.cache.Handler(s.policy), echo.New()
		router.Logger.SetOutput(io.Discard)
		router.GET("/echo", func(c echo.Context) error {
			switch middleware.Tag(c.Response(), "t"); failure.Load() {
			case "error":
				return echo.NewHTTPError(http.StatusForbidden, "no")
			case "panic":
				panic("boom")
			}
			return c.String(200, "fine")
		}, echomiddleware.Recover(), echo.WrapMiddleware(cached))
		router.GET("/chi", echo.WrapHandler(chimiddleware.Timeout(100*time.Millisecond)(cached(
			http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })))))
		return router
	}, nil)
	pod := fleet.Pods[0]
	echoWith := func(kind string) rig.Reply {
		failure.Store(kind)
		return pod.Get("/echo")
	}
	pod.Get("/chi").Want(504, "")
	echoWith("panic").Want(500, `{"message":"Internal Server Error"}`+"\n")
	echoWith("error").Want(403, `{"message":"no"}`+"\n")
	echoWith("none").OK("fine")
	rig.Must(t, pod.Expire(t.Context(), "t"))
	echoWith("error").OK("fine").Because("stale-if-error")
}
