package compat

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/coder/websocket"
	gincors "github.com/gin-contrib/cors"
	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-contrib/sessions"
	"github.com/gin-contrib/sessions/cookie"
	"github.com/gin-gonic/gin"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	gorilla "github.com/gorilla/websocket"
	"github.com/klauspost/compress/gzhttp"
	"github.com/rs/cors"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

var prose = strings.Repeat("so much depends upon a cache. ", 200)

// beside returns frameworks that put third-party middleware outside and inside the cache.
func beside(name string, plain func(http.Handler) http.Handler, forGin gin.HandlerFunc) []rig.Framework {
	onGin := func(inside bool) func(*middleware.Cache, middleware.Policy, http.Handler) http.Handler {
		return func(cache *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
			router, chain := gin.New(), []gin.HandlerFunc{forGin, gincache.New(cache, p)}
			if inside {
				chain[0], chain[1] = chain[1], chain[0]
			}
			router.Use(chain...).Any("/*any", gin.WrapH(h))
			return router
		}
	}
	frameworks := []rig.Framework{{Name: "gin's " + name + " outside", Mount: onGin(false)}, {Name: "gin's " + name + " inside", Mount: onGin(true)}}
	for _, f := range rig.Frameworks {
		frameworks = append(frameworks,
			rig.Framework{Name: name + " outside on " + f.Name, Mount: func(c *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
				return plain(f.Mount(c, p, h))
			}},
			rig.Framework{Name: name + " inside on " + f.Name, Mount: func(c *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
				return f.Mount(c, p, plain(h))
			}})
	}
	return frameworks
}

var (
	origins     = []string{"https://a.example", "https://b.example"}
	compressors = beside("gzip", func(h http.Handler) http.Handler { return gzhttp.GzipHandler(h) }, gingzip.Gzip(gingzip.DefaultCompression))
	corsLayers  = beside("cors", cors.New(cors.Options{AllowedOrigins: origins}).Handler, gincors.New(gincors.Config{AllowOrigins: origins}))
)

func each(t *testing.T, frameworks []rig.Framework, scenario func(*testing.T, rig.Framework)) {
	for _, f := range frameworks {
		t.Run(f.Name, func(t *testing.T) { scenario(t, f) })
	}
}

func TestGzip(t *testing.T) {
	each(t, compressors, func(t *testing.T, f rig.Framework) {
		for _, compress := range []bool{false, true} {
			fleet := f.Start(t, rig.Config{Policy: middleware.Policy{Compress: compress}, Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
				middleware.Tag(w, "secret-tag")
				w.Header().Set("Content-Type", "text/plain")
				io.WriteString(w, prose)
			}})
			pod := fleet.Pods[0]
			for path, order := range map[string][]string{"/a": {"gzip", "", "gzip", ""}, "/b": {"", "gzip", "", "gzip"}} {
				for i, accepted := range order {
					reply := rig.Fetch(t, pod.URL()+path, "Accept-Encoding", accepted)
					if reply.Header.Get("Content-Encoding") == "gzip" && accepted == "gzip" {
						reader, err := gzip.NewReader(strings.NewReader(reply.Body))
						rig.Must(t, err)
						plain, err := io.ReadAll(reader)
						reply.Body, reply.Err = string(plain), err
					}
					if reply.OK(prose); i >= 2 {
						reply.Because("memory")
						rig.Fetch(t, pod.URL()+path, "Accept-Encoding", accepted, "If-None-Match", reply.Header.Get("Etag")).Want(304, "")
					}
					rig.Equal(t, "the tag shows", strings.Contains(fmt.Sprint(reply.Header), "secret-tag"), false)
				}
			}
			rig.Must(t, pod.Purge(t.Context(), "secret-tag")) // through writers that cannot be unwrapped
			rig.Fetch(t, pod.URL()+"/a", "Accept-Encoding", "gzip").Because("purged")
		}
	})
}

func TestCORS(t *testing.T) {
	each(t, corsLayers, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{}).Pods[0]
		for path, order := range map[string][]string{"/a": {"", origins[0], origins[1]}, "/b": {origins[1], "", origins[0]}} {
			for round := range 2 {
				for _, origin := range order {
					reply := pod.Get(path, "Origin", origin)
					rig.Equal(t, "allowed origin", strings.Join(reply.Header.Values("Access-Control-Allow-Origin"), ","), origin)
					if round == 1 {
						reply.Because("memory")
					}
				}
			}
		}
		pod.Get("/a", "Origin", "https://stranger.example").Has("Access-Control-Allow-Origin")
	})
}

func TestWebSockets(t *testing.T) {
	servers := map[string]rig.Handler{
		"coder": func(w http.ResponseWriter, r *http.Request, run int) {
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				kind, message, _ := conn.Read(r.Context())
				_ = conn.Write(r.Context(), kind, fmt.Append(message, run))
				_ = conn.CloseNow()
			}
		},
		"gorilla": func(w http.ResponseWriter, r *http.Request, run int) {
			if conn, err := new(gorilla.Upgrader).Upgrade(w, r, nil); err == nil {
				kind, message, _ := conn.ReadMessage()
				_ = conn.WriteMessage(kind, fmt.Append(message, run))
				_ = conn.Close()
			}
		},
	}
	for name, server := range servers {
		t.Run(name, func(t *testing.T) {
			each(t, slices.Concat(rig.Frameworks, compressors, corsLayers), func(t *testing.T, f rig.Framework) {
				if name == "coder" && f.Name == "gzip inside on gin" {
					t.Skip("gzhttp hides gin's WriteHeaderNow from this library, so the handshake hangs without the cache too")
				}
				url := "ws" + strings.TrimPrefix(f.Start(t, rig.Config{Handler: server}).Pods[0].URL(), "http")
				for run := 1; run <= 2; run++ {
					conn, response, err := (&gorilla.Dialer{HandshakeTimeout: rig.Patience}).Dial(url, nil)
					rig.Must(t, err)
					rig.Must(t, errors.Join(response.Body.Close(), conn.WriteMessage(gorilla.TextMessage, []byte("echo "))))
					_, message, err := conn.ReadMessage()
					rig.Must(t, errors.Join(err, conn.Close()))
					rig.Equal(t, "the echo", string(message), fmt.Sprint("echo ", run))
				}
			})
		})
	}
}

func TestSessionManagersCookieIsNeverShared(t *testing.T) {
	manager := scs.New()
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		url := f.Start(t, rig.Config{Outer: manager.LoadAndSave, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			manager.Put(r.Context(), "token", run)
			rig.Numbered(w, r, run)
		}}).Pods[0].URL()
		rig.Fetch(t, url).OK("run 1")
		rig.Fetch(t, url).OK("run 2")
	})
}

// These writers hold the head back, so the cache never sees the session's cookie.
func TestSessionManagerBehindAHeldHeadSharesOnlyWhatLeavesItAlone(t *testing.T) {
	manager := scs.New()
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, holder := range []layer{gzipped, timed} {
			url := f.Start(t, rig.Config{
				Outer: func(h http.Handler) http.Handler { return manager.LoadAndSave(holder(h)) },
				Handler: func(w http.ResponseWriter, r *http.Request, run int) {
					if rig.Numbered(w, r, run); r.URL.Path == "/cart" {
						manager.Put(r.Context(), "token", run)
					}
				},
			}).Pods[0].URL()
			for _, want := range []string{"run 1", "run 2"} {
				reply := rig.Fetch(t, url+"/cart", "Accept-Encoding", "gzip").OK(want).Because("context-value")
				rig.Equal(t, "cookies", len(reply.Header["Set-Cookie"]), 1)
			}
			rig.Fetch(t, url+"/items/1", "Accept-Encoding", "gzip").OK("run 3")
			rig.Fetch(t, url+"/items/1", "Accept-Encoding", "gzip").OK("run 3").Because("memory").Has("Set-Cookie")
		}
	})
}

func TestUsualWritersLeaveTheRefreshInTheBackground(t *testing.T) {
	type sessionKey struct{}
	type session struct{ User string }
	usual := func(h http.Handler) http.Handler {
		inner := otelhttp.NewHandler(gzhttp.GzipHandler(chimiddleware.Compress(1)(h)), "shop")
		logger := chimiddleware.RequestLogger(&chimiddleware.DefaultLogFormatter{Logger: log.New(io.Discard, "", 0)})
		return logger(chimiddleware.WithValue(sessionKey{}, &session{})(inner))
	}
	each(t, compressors, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: usual, Policy: middleware.Policy{StaleWhileRevalidate: time.Hour}, Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
			middleware.Tag(w, "t")
			io.WriteString(w, prose)
		}}).Pods[0]
		rig.Fetch(t, pod.URL(), "Accept-Encoding", "gzip").Because("cold")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		rig.Fetch(t, pod.URL(), "Accept-Encoding", "gzip").Because("stale-while-revalidate")
	})
}

func TestGinSessionsCookieIsNeverShared(t *testing.T) {
	var runs atomic.Int64
	pod := rig.Framework{Mount: func(cache *middleware.Cache, p middleware.Policy, _ http.Handler) http.Handler {
		router := gin.New()
		router.GET("/", sessions.Sessions("login", cookie.NewStore([]byte("test"))), gincache.New(cache, p), func(c *gin.Context) {
			session := sessions.Default(c)
			session.Set("user", int(runs.Add(1)))
			rig.Must(t, session.Save())
			c.String(200, "user %d", session.Get("user"))
		})
		return router
	}}.Start(t, rig.Config{Policy: middleware.Policy{Public: true}}).Pods[0]
	for _, want := range []string{"user 1", "user 2"} {
		rig.Equal(t, "cookies", len(pod.Get("/").OK(want).Because("set-cookie").Header["Set-Cookie"]), 1)
	}
}

// gin's keys are read unseen, so a session among them counts whether or not the handler looks.
func TestGinSessionsStopSharingAndTheLogSaysSo(t *testing.T) {
	var logged rig.Log
	fleet := rig.Framework{Mount: func(cache *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
		router := gin.New()
		router.GET("/", sessions.Sessions("login", cookie.NewStore(secret)), gincache.New(cache, p), gin.WrapH(h))
		return router
	}}.Start(t, rig.Config{Options: middleware.Options{Logger: logged.Logger()}})
	fleet.Pods[0].Get("/").OK("run 1").Because("context-value")
	fleet.Pods[0].Get("/").OK("run 2").Because("context-value")
	rig.Equal(t, "the log names the key", strings.Contains(logged.String(), sessions.DefaultKey), true)
}
