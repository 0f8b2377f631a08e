// Observability shows one cache in Prometheus, in OpenTelemetry traces and on the
// admin page. The page's password is ADMIN_PASSWORD, or else a random one.
//
//	go run ./examples/observability
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/corral/corral/adapters/admin"
	"github.com/corral/corral/adapters/otelcache"
	"github.com/corral/corral/adapters/promcache"
	"github.com/corral/corral/examples/internal/demo"
	"github.com/corral/corral/middleware"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	exporter, err := stdouttrace.New() // in your service, an OTLP exporter behind WithBatcher
	if err != nil {
		return err
	}
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)))

	metrics := promcache.New(promcache.Options{})
	telemetry, err := otelcache.New(otelcache.Options{})
	if err != nil {
		return err
	}
	cache, err := middleware.New(demo.Redis(), middleware.Options{
		Namespace: "example-observability",
		Observe: func(ctx context.Context, e middleware.Event) {
			metrics.Observe(ctx, e)
			telemetry.Observe(ctx, e)
		},
	})
	if err != nil {
		return err
	}
	defer cache.Close() // also on SIGTERM, at which demo.Serve returns
	prometheus.MustRegister(metrics.Collector(cache))
	if _, err := telemetry.Register(cache); err != nil { // exported once you call otel.SetMeterProvider
		return err
	}

	password, shown := rand.Text(), ""
	if own := os.Getenv("ADMIN_PASSWORD"); own != "" {
		password, shown = own, "$ADMIN_PASSWORD"
	}
	page, err := admin.New(cache, admin.Options{Challenge: `Basic realm="cache"`, Authorize: func(r *http.Request) bool {
		_, given, _ := r.BasicAuth()
		return subtle.ConstantTimeCompare([]byte(given), []byte(password)) == 1
	}})
	if err != nil {
		return err
	}

	cached := cache.Handler(middleware.Policy{TTL: time.Minute, StaleWhileRevalidate: time.Minute})
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", traced(cached(http.HandlerFunc(showProduct))))
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.Handle("/admin/", page)

	login := " -u admin:" + cmp.Or(shown, password)
	return demo.Serve(mux,
		"curl -i $URL/products/1 # miss: its span is printed here",
		"curl -i $URL/products/1 # hit",
		"curl '$URL/admin/inspect?url=/products/1'"+login+" # what is stored",
		`curl $URL/admin/expire -d '{"tags":["product:1"]}'`+login,
		"curl -i $URL/products/1 # stale: the refresh gets a span of its own",
		"curl -s $URL/metrics | grep ^corral_",
		"curl -s $URL/admin/"+login+" # or open it in a browser",
	)
}

// traced stands in for otelhttp.NewHandler. It goes outside the cache, so that hits get a span too.
func traced(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, span := otel.Tracer("example").Start(r.Context(), r.Pattern)
		defer span.End()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

func showProduct(w http.ResponseWriter, r *http.Request) {
	time.Sleep(200 * time.Millisecond) // a slow query
	middleware.Tag(w, "product:"+r.PathValue("id"))
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "product %s, loaded at %s\n", r.PathValue("id"), time.Now().Format(time.StampMilli))
}
