// Nethttp caches a slow route of a net/http server.
//
//	go run ./examples/nethttp
package main

import (
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/corral/corral/examples/internal/demo"
	"github.com/corral/corral/middleware"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// In your service, demo.Redis is redis.NewClient, and demo.Serve is "Shutting down" in docs/recipes.md.
	cache, err := middleware.New(demo.Redis(), middleware.Options{Namespace: "example-nethttp"})
	if err != nil {
		return err
	}
	defer cache.Close() // also on SIGTERM, at which demo.Serve returns
	cached := cache.Handler(middleware.Policy{TTL: time.Minute, StaleWhileRevalidate: time.Minute, Jitter: 10 * time.Second})

	// A hit skips all that cached wraps, so authentication goes around it.
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", cached(http.HandlerFunc(showProduct)))

	return demo.Serve(mux,
		"curl -i $URL/products/1 # miss: the handler runs",
		"curl -i $URL/products/1 # hit",
		"curl -i $URL/products/1 -H 'Cookie: user=a' # bypass: credentials",
	)
}

func showProduct(w http.ResponseWriter, r *http.Request) {
	time.Sleep(200 * time.Millisecond) // a slow query
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "product %s, loaded at %s\n", r.PathValue("id"), time.Now().Format(time.StampMilli))
}
