// Invalidation is a gin CRUD API that caches for an hour and still shows each
// write at once: reads tag their responses, and writes purge those tags.
//
//	go run ./examples/invalidation
package main

import (
	"log"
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
	rdb := demo.Redis()
	cache, err := middleware.New(rdb, middleware.Options{Namespace: "example-invalidation"})
	if err != nil {
		return err
	}
	defer cache.Close() // also on SIGTERM, at which demo.Serve returns
	notes := api{cache: cache, db: database{rdb}}

	forAll := gincache.New(cache, middleware.Policy{TTL: time.Hour, NotFoundTTL: time.Minute, Public: true})
	perUser := gincache.New(cache, middleware.Policy{TTL: time.Hour}, gincache.Partition(user))

	gin.SetMode(gin.ReleaseMode)
	router := gin.Default()
	router.GET("/notes", forAll, notes.list)
	router.GET("/notes/:id", forAll, notes.show)

	// Authentication comes before the cache, so that it runs for hits too.
	private := router.Group("/", gin.BasicAuth(gin.Accounts{"user1": "demo", "user2": "demo"}))
	private.GET("/my/notes", perUser, notes.listOwn)
	private.POST("/notes", notes.create)
	private.PUT("/notes/:id", notes.update)
	private.DELETE("/notes/:id", notes.remove)

	return demo.Serve(router,
		"curl -i $URL/notes -u user1:demo -d id=1 -d text=draft # create",
		"curl -i $URL/notes # miss",
		"curl -i $URL/notes # hit",
		"curl -i $URL/notes/1 # miss",
		"curl -i $URL/my/notes -u user1:demo # miss",
		"curl -i $URL/my/notes -u user1:demo # hit",
		"curl -i $URL/my/notes -u user2:demo # miss: each user has an entry",
		"curl -i $URL/notes/1 -u user1:demo -X PUT -d text=final # update, and purge",
		"curl -i $URL/notes # miss: the new text",
		"curl -i $URL/notes/1 # miss: the new text",
		"curl -i $URL/my/notes -u user2:demo # hit: not this user's note",
		"curl -i $URL/notes/1 -u user1:demo -X DELETE # delete, and purge",
	)
}

// user returns the name that BasicAuth verified. Never partition by a value
// that the client merely claims, such as a header or a parameter.
func user(c *gin.Context) string { return c.GetString(gin.AuthUserKey) }
