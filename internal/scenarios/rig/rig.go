// Package rig lets a test scenario be written once, and run on a fleet of
// instances under net/http and under gin.
package rig

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/middleware"
)

// Patience is how long a test waits for something that should happen soon. It
// ends a broken test, and measures nothing.
const Patience = 30 * time.Second

// Redis is the server that a package's tests share, each in its own namespace.
var Redis *redistest.Server

// Main runs a package's tests around the shared server.
func Main(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
	redistest.Quiet()
	if spec := os.Getenv(childVariable); spec != "" {
		serveChild(spec)
	}
	var err error
	if Redis, err = redistest.StartAny(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("tests run on", Redis.Name)
	code := m.Run()
	Redis.Close()
	os.Exit(code)
}

// OwnRedis starts a real server for one test, or skips the test.
func OwnRedis(t testing.TB, config string, args ...string) *redistest.Server {
	t.Helper()
	if redistest.Binary() == "" {
		t.Skip("needs a real redis-server")
	}
	server, err := redistest.Start(config, args...)
	Must(t, err)
	t.Cleanup(server.Close)
	return server
}

// Framework mounts a handler behind a cache, on /items/{id} and on every other
// path. A nil cache leaves the middleware out.
type Framework struct {
	Name  string
	Mount func(*middleware.Cache, middleware.Policy, http.Handler) http.Handler
}

// Frameworks are net/http and gin.
var Frameworks = []Framework{
	{"nethttp", func(cache *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
		if cache != nil {
			h = cache.Handler(p)(h)
		}
		mux := http.NewServeMux()
		mux.Handle("/items/{id}", h)
		mux.Handle("/", h)
		return mux
	}},
	{"gin", func(cache *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
		router := gin.New()
		if cache != nil {
			router.Use(gincache.New(cache, p))
		}
		for _, method := range []string{"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "QUERY"} {
			for _, path := range []string{"/items/:id", "/", "/:first", "/:first/*rest"} {
				router.Handle(method, path, func(c *gin.Context) {
					if id := c.Param("id"); id != "" {
						c.Request.SetPathValue("id", id)
					}
					h.ServeHTTP(c.Writer, c.Request)
				})
			}
		}
		return router
	}},
}

// Each runs a scenario on each framework, in parallel with other tests.
func Each(t *testing.T, scenario func(*testing.T, Framework)) {
	t.Parallel()
	for _, f := range Frameworks {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			scenario(t, f)
		})
	}
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test if got is not want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.200v, want %.200v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Until waits for a condition that no channel announces.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Receive waits for a value, or for the channel to be closed.
func Receive[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}
