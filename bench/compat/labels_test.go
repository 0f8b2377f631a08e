package compat

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func item(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "item") }

// Metrics and traces are labelled after the handler returns, by what the router has found.
func TestOuterMiddlewareSeesTheRoute(t *testing.T) {
	spanName := func(seen chan<- string) layer {
		return func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				spans := tracetest.NewSpanRecorder()
				provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
				otelhttp.NewHandler(next, "shop", otelhttp.WithTracerProvider(provider)).ServeHTTP(w, r)
				seen <- spans.Ended()[0].Name()
			})
		}
	}
	chiPattern := func(seen chan<- string) layer {
		return func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r)
				seen <- r.Method + " " + chi.RouteContext(r.Context()).RoutePattern()
			})
		}
	}
	aroundServeMux := func(outer, cached layer) http.Handler {
		router := http.NewServeMux()
		router.HandleFunc("GET /items/{id}", item)
		router.HandleFunc("GET /users/{id}", item)
		return outer(cached(router))
	}
	chiUse := func(outer, cached layer) http.Handler {
		router := chi.NewRouter()
		router.Use(outer, cached)
		router.Get("/items/{id}", item)
		router.Route("/users", func(users chi.Router) { users.Get("/{id}", item) })
		return router
	}
	for name, c := range map[string]struct {
		label func(chan<- string) layer
		build func(outer, cached layer) http.Handler
	}{
		"otelhttp around ServeMux":  {spanName, aroundServeMux},
		"otelhttp in chi's Use":     {spanName, chiUse},
		"RoutePattern in chi's Use": {chiPattern, chiUse},
	} {
		t.Run(name, func(t *testing.T) {
			seen := make(chan string, 1)
			fleet := rig.Framework{Mount: func(cache *middleware.Cache, p middleware.Policy, _ http.Handler) http.Handler {
				if cache == nil {
					return c.build(c.label(seen), func(h http.Handler) http.Handler { return h })
				}
				return c.build(c.label(seen), cache.Handler(p))
			}}.Start(t, rig.Config{Pods: 2})
			for _, path := range []string{"/items/", "/users/"} {
				want := "GET " + path + "{id}"
				fleet.Bare().Get(path + "1").OK("item")
				rig.Equal(t, "the label without the cache", rig.Receive(t, "a label", seen), want)
				for i, reason := range []string{"cold", "memory", "redis"} {
					fleet.Pods[i/2].Get(path + "1").OK("item").Because(reason)
					rig.Equal(t, fmt.Sprintf("the label (%s)", reason), rig.Receive(t, "a label", seen), want)
				}
			}
		})
	}
}
