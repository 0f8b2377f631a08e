// Shop caches products as values. Its pages are made from them and keep no tags:
// a write purges one product, and every page that showed it follows.
//
//	go run ./examples/shop
//
// It verifies a share of its hits. Make a mistake with -forget-purge or
// -public-cart, repeat the requests, and the log and the admin page name it.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/corral/corral/adapters/admin"
	"github.com/corral/corral/examples/internal/demo"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

var (
	verify      = flag.Float64("verify", 0.1, "`share` of hits to compare with a new run")
	forgetPurge = flag.Bool("forget-purge", false, "a mistake: a write purges nothing")
	publicCart  = flag.Bool("public-cart", false, "a mistake: the cart is cached as Public")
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

	s := shop{db: database{rdb}, forgetful: *forgetPurge}
	s.products, err = values.NewBatch(cache, "product", values.Policy{TTL: time.Hour, NotFoundTTL: time.Minute, Verify: *verify}, s.db.products)
	if err != nil {
		return err
	}

	page, err := admin.New(cache, admin.Options{Authorize: func(r *http.Request) bool {
		user, _, _ := r.BasicAuth() // signedIn has checked it
		return user == "ann"
	}})
	if err != nil {
		return err
	}

	public := cache.Handler(middleware.Policy{TTL: time.Hour, Public: true, Verify: *verify})
	mux := http.NewServeMux()
	mux.Handle("GET /products", public(http.HandlerFunc(s.list)))
	mux.Handle("GET /products/{id}", public(http.HandlerFunc(s.show)))
	cart := http.Handler(http.HandlerFunc(s.cart)) // never cached, and yet it reads no product from the database
	if *publicCart {
		cart = public(cart)
	}
	mux.Handle("GET /cart", signedIn(cart))
	mux.Handle("PUT /products/{id}", signedIn(http.HandlerFunc(s.setPrice)))
	mux.Handle("/admin/", signedIn(page))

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
		"curl -s $URL/admin/stats -u ann:demo # or open $URL/admin/ in a browser",
	)
}
