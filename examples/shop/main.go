// Shop caches products as values. Its pages are made from them and keep no tags:
// a write purges one product, and every page that showed it follows.
//
//	go run ./examples/shop
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/corral/corral/examples/internal/demo"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// In your service, demo.Redis is redis.NewClient and demo.Serve is http.ListenAndServe.
	rdb := demo.Redis()
	cache, err := middleware.New(rdb, middleware.Options{Namespace: "example-shop"})
	if err != nil {
		return err
	}
	defer cache.Close()

	s := shop{db: database{rdb}}
	s.products, err = values.NewBatch(cache, "product", values.Policy{TTL: time.Hour, NotFoundTTL: time.Minute}, s.db.products)
	if err != nil {
		return err
	}

	public := cache.Handler(middleware.Policy{TTL: time.Hour, Public: true})
	mux := http.NewServeMux()
	mux.Handle("GET /products", public(http.HandlerFunc(s.list)))
	mux.Handle("GET /products/{id}", public(http.HandlerFunc(s.show)))
	mux.HandleFunc("GET /cart", signedIn(s.cart)) // never cached, and yet it reads no product from the database
	mux.HandleFunc("PUT /products/{id}", signedIn(s.setPrice))

	return demo.Serve(mux,
		"curl -i $URL/products # miss: one query loads all three products",
		"curl -i $URL/products/1 # miss, but no query",
		"curl -i $URL/products/2 # miss, but no query",
		"curl -i $URL/cart -u ann:demo # a personal page from the same values",
		"curl -i $URL/products/1 -u ann:demo -X PUT -d cents=2500 # purges product 1, and nothing else",
		"curl -i $URL/products # miss: the query is for product 1 alone",
		"curl -i $URL/products/1 # miss: the new price",
		"curl -i $URL/products/2 # hit: it never showed product 1",
		"curl -i $URL/cart -u ann:demo # the new total",
	)
}
