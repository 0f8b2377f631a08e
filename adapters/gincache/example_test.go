package gincache_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/middleware"
)

func ExampleNew() {
	cache, err := middleware.New(nil, middleware.Options{}) // pass a Redis client to share it among instances
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.GET("/products/:id", gincache.New(cache, middleware.Policy{TTL: time.Minute}), func(c *gin.Context) {
		c.JSON(http.StatusOK, gin.H{"id": c.Param("id")})
	})

	for range 2 {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest("GET", "/products/1", nil))
		fmt.Println(w.Body, w.Header().Get("Cache-Status"))
	}
	// Output:
	// {"id":"1"} corral; fwd=uri-miss; stored; detail=cold
	// {"id":"1"} corral; hit; detail=memory
}

// Authentication comes before the cache, so that it runs for hits too, and the
// partition is the identity that it verified.
func ExamplePartition() {
	cache, err := middleware.New(nil, middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	user := func(c *gin.Context) string { return c.GetString(gin.AuthUserKey) }
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(gin.BasicAuth(gin.Accounts{"user1": "demo", "user2": "demo"}))
	router.Use(gincache.New(cache, middleware.Policy{TTL: time.Minute}, gincache.Partition(user)))
	router.GET("/inbox", func(c *gin.Context) { c.String(http.StatusOK, "inbox of %s", user(c)) })

	for _, name := range []string{"user1", "user2", "user1"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/inbox", nil)
		r.SetBasicAuth(name, "demo")
		router.ServeHTTP(w, r)
		fmt.Printf("%s (%s)\n", w.Body, w.Header().Get("Cache-Status"))
	}
	// Output:
	// inbox of user1 (corral; fwd=uri-miss; stored; detail=cold)
	// inbox of user2 (corral; fwd=uri-miss; stored; detail=cold)
	// inbox of user1 (corral; hit; detail=memory)
}
