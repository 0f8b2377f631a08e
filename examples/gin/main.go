// Gin caches a slow route of a gin server.
//
//	go run ./examples/gin
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/gincache"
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
	cache, err := middleware.New(demo.Redis(), middleware.Options{Namespace: "example-gin"})
	if err != nil {
		return err
	}
	defer cache.Close() // also on SIGTERM, at which demo.Serve returns
	cached := gincache.New(cache, middleware.Policy{TTL: time.Minute, StaleWhileRevalidate: time.Minute, Jitter: 10 * time.Second})

	// A hit skips all that follows cached, so authentication goes before it.
	gin.SetMode(gin.ReleaseMode)
	router := gin.Default()
	router.GET("/products/:id", cached, showProduct)

	return demo.Serve(router,
		"curl -i $URL/products/1 # miss: the handler runs",
		"curl -i $URL/products/1 # hit",
		"curl -i $URL/products/1 -H 'Cookie: user=a' # bypass: credentials",
	)
}

func showProduct(c *gin.Context) {
	time.Sleep(200 * time.Millisecond) // a slow query
	c.JSON(http.StatusOK, gin.H{"id": c.Param("id"), "loaded_at": time.Now()})
}
