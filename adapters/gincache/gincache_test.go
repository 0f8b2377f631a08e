package gincache_test

import (
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestMain(m *testing.M) { rig.Main(m) }

// start runs a fleet whose routers the test builds around the cache's middleware.
func start(t *testing.T, c rig.Config, build func(*gin.Engine, gin.HandlerFunc), options ...gincache.Option) *rig.Fleet {
	return rig.Framework{Mount: func(cache *middleware.Cache, p middleware.Policy, _ http.Handler) http.Handler {
		router, cached := gin.New(), gin.HandlerFunc(func(*gin.Context) {})
		if cache != nil {
			cached = gincache.New(cache, p, options...)
		}
		build(router, cached)
		return router
	}}.Start(t, c)
}

// renderErrors is the usual outer error middleware.
func renderErrors(c *gin.Context) {
	if c.Next(); len(c.Errors) > 0 {
		c.String(http.StatusTeapot, "rendered %v", c.Errors.Last())
	}
}

func TestRefreshRunsInnerMiddlewareWithKeysAndParams(t *testing.T) {
	var outer, inner atomic.Int64
	gate := rig.NewGate(t)
	pod := start(t, rig.Config{Policy: middleware.Policy{Public: true, StaleWhileRevalidate: time.Hour}}, func(r *gin.Engine, cached gin.HandlerFunc) {
		r.SetHTMLTemplate(template.Must(template.New("page").Parse("{{.}}")))
		r.GET("/items/:id", func(c *gin.Context) { c.Set("outer", outer.Add(1)) }, cached,
			func(c *gin.Context) { c.Set("inner", inner.Add(1)) },
			func(c *gin.Context) {
				if middleware.Tag(c.Writer, "t"); c.GetInt64("inner") == 2 {
					gate.Pass()
				}
				c.HTML(200, "page", fmt.Sprint(c.FullPath(), " ", c.Param("id"), " ", c.Query("q"), " ", c.GetInt64("outer"), " ", c.GetInt64("inner")))
			})
	}).Pods[0]
	pod.Get("/items/1?q=a").OK("/items/:id 1 a 1 1")
	rig.Must(t, pod.Expire(t.Context(), "t"))
	pod.Get("/items/1?q=a").OK("/items/:id 1 a 1 1")
	rig.Until(t, "the refresh has begun", func() bool { return inner.Load() == 2 })
	pod.Get("/items/2?q=b").OK("/items/:id 2 b 3 3") // takes the pooled context
	gate.Open()
	pod.AwaitBody("/items/1?q=a", "/items/:id 1 a 2 2")
}

func TestKeyThatHoldsTheWriterForcesTheForeground(t *testing.T) {
	var runs atomic.Int64
	pod := start(t, rig.Config{Policy: middleware.Policy{Public: true, StaleWhileRevalidate: time.Hour}}, func(r *gin.Engine, cached gin.HandlerFunc) {
		r.GET("/", func(c *gin.Context) { c.Set("session", &struct{ c *gin.Context }{c}) }, cached, func(c *gin.Context) {
			middleware.Tag(c.Writer, "t")
			c.String(200, "run %d", runs.Add(1))
		})
	}).Pods[0]
	pod.Get("/").OK("run 1")
	rig.Must(t, pod.Expire(t.Context(), "t"))
	pod.Get("/").OK("run 2")
}

func TestOptionsReadTheContext(t *testing.T) {
	var runs atomic.Int64
	pod := start(t, rig.Config{}, func(r *gin.Engine, cached gin.HandlerFunc) {
		r.GET("/", func(c *gin.Context) { c.Set("user", c.GetHeader("Authorization")) }, cached, func(c *gin.Context) { c.String(200, "run %d", runs.Add(1)) })
	},
		gincache.Partition(func(c *gin.Context) string { return c.GetString("user") }),
		gincache.Key(func(c *gin.Context) string { return c.Query("page") }),
		gincache.Skip(func(c *gin.Context) bool { return c.GetString("user") == "admin" }),
	).Pods[0]
	pod.Get("/?page=1", "Authorization", "a").OK("run 1")
	pod.Get("/?page=1&x", "Authorization", "a").OK("run 1")
	pod.Get("/?page=2", "Authorization", "a").OK("run 2")
	pod.Get("/?page=1", "Authorization", "b").OK("run 3")
	pod.Get("/?page=1", "Authorization", "admin").Because("skip")
	pod.Get("/?page=1").Because("no-partition")
}

func TestErrorIsRenderedForEachWaiter(t *testing.T) {
	for name, c := range map[string]struct {
		fail         gin.HandlerFunc
		status, runs int
	}{
		"unwritten":  {func(c *gin.Context) { _ = c.Error(errors.New("broken")) }, 418, 2},
		"with a 500": {func(c *gin.Context) { _ = c.AbortWithError(500, errors.New("broken")) }, 500, 2},
		"with a 404": {func(c *gin.Context) { _ = c.AbortWithError(404, errors.New("broken")) }, 404, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var runs atomic.Int64
			gate := rig.NewGate(t)
			fleet := start(t, rig.Config{Pods: 2, Policy: middleware.Policy{NotFoundTTL: time.Hour}}, func(r *gin.Engine, cached gin.HandlerFunc) {
				r.GET("/", renderErrors, cached, func(*gin.Context) { runs.Add(1); gate.Pass() }, c.fail)
			})
			herd := fleet.Herd(20, "/")
			fleet.AwaitWaiting(19)
			gate.Open()
			herd.Want(c.status, "rendered broken")
			rig.Equal(t, "runs, on two instances", int(runs.Load()), 2*c.runs)
			fleet.Pods[0].Get("/").Want(c.status, "rendered broken").Because("handler-error")
		})
	}
}

func TestOldCopyStandsInForAnError(t *testing.T) {
	var runs atomic.Int64
	pod := start(t, rig.Config{Policy: middleware.Policy{StaleIfError: time.Hour}}, func(r *gin.Engine, cached gin.HandlerFunc) {
		r.GET("/", renderErrors, cached, func(c *gin.Context) {
			if middleware.Tag(c.Writer, "t"); runs.Add(1) > 1 {
				_ = c.Error(errors.New("broken"))
				return
			}
			c.String(200, "good")
		})
	}).Pods[0]
	pod.Get("/").OK("good")
	rig.Must(t, pod.Expire(t.Context(), "t"))
	pod.Get("/").OK("good").Because("stale-if-error")
}

// Each of these looks like an empty or a whole 200 to a careless recorder.
func TestGinsWaysOfAnsweringAreUnchanged(t *testing.T) {
	var runs atomic.Int64
	fleet := start(t, rig.Config{Policy: middleware.Policy{NotFoundTTL: time.Hour}}, func(r *gin.Engine, cached gin.HandlerFunc) {
		r.SetHTMLTemplate(template.Must(template.New("half").Parse("half {{.Missing.Field}}")))
		r.Use(gin.RecoveryWithWriter(io.Discard), renderErrors, func(c *gin.Context) {
			c.Next()
			if late, ok := c.Get("late"); ok || !c.Writer.Written() && c.FullPath() != "" && c.Writer.Status() == 404 {
				c.String(c.Writer.Status(), "outer %v", late)
			}
		}, cached, func(*gin.Context) { runs.Add(1) })
		r.GET("/bad-json", func(c *gin.Context) { c.JSON(200, make(chan int)) })
		r.GET("/half", func(c *gin.Context) { c.HTML(200, "half", 1) })
		r.GET("/late", func(c *gin.Context) { c.Set("late", "answer") })
		r.GET("/panic", func(*gin.Context) { panic("boom") })
		r.GET("/moved", func(c *gin.Context) { c.Request.URL.Path = "/late"; r.HandleContext(c) })
		r.GET("/204", func(c *gin.Context) { c.Status(204) })
		r.GET("/status", func(c *gin.Context) { c.Status(404) })
		r.GET("/aborted", func(c *gin.Context) { c.AbortWithStatus(404) })
		r.GET("/changed", func(c *gin.Context) { c.Status(500); c.Header("A", "1"); c.String(200, "changed") })
	})
	bare := fleet.Bare()
	for path, stored := range map[string]bool{
		"/bad-json": false, "/half": false, "/late": false, "/panic": false, "/moved": false, "/unmatched": false,
		"/204": true, "/status": true, "/aborted": true, "/changed": true,
	} {
		t.Log(path)
		want := bare.Get(path)
		fleet.Pods[0].Get(path).Want(want.Status, want.Body)
		before := runs.Load()
		fleet.Pods[0].Get(path).Want(want.Status, want.Body).Has("corral written")
		rig.Equal(t, path+" was stored", runs.Load() == before, stored)
	}
}

func TestCookieSetThroughTheOuterWriterIsPrivateEvenIfPublic(t *testing.T) {
	pod := start(t, rig.Config{Policy: middleware.Policy{Public: true}}, func(r *gin.Engine, cached gin.HandlerFunc) {
		r.GET("/", func(c *gin.Context) { c.Set("writer", c.Writer) }, cached, func(c *gin.Context) {
			c.MustGet("writer").(gin.ResponseWriter).Header().Add("Set-Cookie", "a=b")
			c.String(200, "mine")
		})
	}).Pods[0]
	for range 2 {
		pod.Get("/").OK("mine").Has("Set-Cookie", "a=b").Because("set-cookie")
	}
}

func TestUnmatchedWritePurgesNothing(t *testing.T) {
	pod := start(t, rig.Config{}, func(r *gin.Engine, cached gin.HandlerFunc) {
		r.Use(cached).GET("/", func(c *gin.Context) { c.String(200, "page") })
	}).Pods[0]
	pod.Get("/")
	rig.Equal(t, "the POST's status", pod.Do("POST", "/", "").Status, 404)
	pod.Get("/").Because("memory")
}

func TestStreamEndsWhenItsClientLeaves(t *testing.T) {
	ended := make(chan bool, 1)
	fleet := start(t, rig.Config{Pods: 2}, func(r *gin.Engine, cached gin.HandlerFunc) {
		r.GET("/", cached, func(c *gin.Context) {
			ended <- c.Stream(func(io.Writer) bool { c.SSEvent("tick", 1); return true })
		})
	})
	around := fleet.Pods[1]
	around.Handler = around.Cache.Handler(fleet.Policy)(fleet.Bare().Handler)
	for _, pod := range fleet.Pods {
		for _, accept := range []string{"*/*", "text/event-stream"} {
			response, err := rig.Open(t.Context(), pod.URL(), "Accept", accept)
			rig.Must(t, err)
			rig.Must(t, response.Body.Close())
			rig.Equal(t, "the client left", rig.Receive(t, "the stream's end", ended), true)
		}
	}
}
