package main

import (
	"crypto/rand"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	peer "github.com/chenyahui/gin-cache"
	"github.com/chenyahui/gin-cache/persist"
	"github.com/gin-gonic/gin"
	redisv8 "github.com/go-redis/redis/v8"
	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/bench/compare/polling"
	"github.com/corral/corral/middleware"
)

// The contestants' names.
const (
	corralHTTP = "corral on net/http"
	corralGin  = "corral on gin"
	peerMemory = "gin-cache in memory"
	peerRedis  = "gin-cache on Redis"
	textbook   = "textbook"
	bare       = "bare handler"
	bareGin    = "bare handler on gin"
	floor      = "the least for the same response, on gin"
	floorScan  = "the same, after a look at each header"
	floorHTTP  = "the least for the same responses"
	bareGet    = "bare GET"
)

var (
	bothCorrals = []string{corralHTTP, corralGin}
	longLived   = middleware.Policy{TTL: time.Hour}
)

// setting is what a contestant is built with. Instances share a namespace.
type setting struct {
	options middleware.Options
	policy  middleware.Policy
	// outer is gin middleware before the cache.
	outer []gin.HandlerFunc
}

func (b *bench) client() *redis.Client {
	client := b.redis.Client()
	b.later(func() { _ = client.Close() })
	return client
}

// instance is one contestant's server. Only corral's has a cache.
type instance struct {
	http.Handler
	*middleware.Cache
}

// fleet starts n instances of a contestant, each with its own Redis client.
func (b *bench) fleet(name string, n int, s setting, h http.Handler) []*instance {
	s.options.Namespace = rand.Text()[:6]
	fleet := make([]*instance, n)
	for i := range fleet {
		fleet[i] = b.instance(name, s, h)
	}
	for _, in := range fleet {
		for in.Cache != nil && in.Stats().Offline {
			time.Sleep(time.Millisecond)
		}
	}
	return fleet
}

func (b *bench) one(name string, s setting, h http.Handler) *instance {
	return b.fleet(name, 1, s, h)[0]
}

func (b *bench) instance(name string, s setting, h http.Handler) *instance {
	in := &instance{}
	onGin := func(chain ...gin.HandlerFunc) http.Handler {
		router := gin.New()
		router.Use(s.outer...).Use(chain...).Any("/items/:id", gin.WrapH(h))
		return router
	}
	if name == corralHTTP || name == corralGin {
		var err error
		in.Cache, err = middleware.New(b.client(), s.options)
		must(err)
		b.later(func() { must(in.Close()) })
	}
	switch name {
	case corralHTTP:
		in.Handler = in.Cache.Handler(s.policy)(h)
	case corralGin:
		in.Handler = onGin(gincache.New(in.Cache, s.policy))
	case peerMemory:
		store := persist.NewMemoryStore(s.policy.TTL)
		b.later(func() { _ = store.Cache.Close() })
		in.Handler = onGin(peer.CacheByRequestURI(store, s.policy.TTL))
	case peerRedis:
		client := redisv8.NewClient(&redisv8.Options{Addr: b.redis.Addr})
		b.later(func() { _ = client.Close() })
		in.Handler = onGin(peer.CacheByRequestURI(persist.NewRedisStore(client), s.policy.TTL, peer.WithPrefixKey(s.options.Namespace)))
	case textbook:
		in.Handler = polling.New(b.client(), s.policy.TTL, func(r *http.Request) string { return s.options.Namespace + r.RequestURI }, h)
	case floor:
		in.Handler = onGin(leastHit(h))
	case floorScan:
		in.Handler = onGin(scanHeaders, leastHit(h))
	case floorHTTP:
		in.Handler = leastHits(h)
	case bareGin:
		in.Handler = onGin()
	default:
		in.Handler = h
	}
	return in
}

// leastHit does what no cache could skip to give corral's answer: it reads the
// clock and sets five headers. It has no key, no look-up and no check.
func leastHit(h http.Handler) gin.HandlerFunc {
	recorder, began, value := httptest.NewRecorder(), time.Now(), []string{"0"}
	h.ServeHTTP(recorder, template)
	return func(c *gin.Context) {
		if header := c.Writer.Header(); time.Since(began) > 0 {
			header["Content-Type"], header["Content-Length"], header["Etag"], header["Age"], header["Cache-Status"] = value, value, value, value, value
		}
		_, _ = c.Writer.Write(recorder.Body.Bytes())
		c.Abort()
	}
}

// scanHeaders does what no cache could skip that must notice credentials and unknown headers.
func scanHeaders(c *gin.Context) {
	for name := range c.Request.Header {
		if name == "Authorization" {
			c.Abort()
		}
	}
}

// leastHits sends corral's five headers and, as any cache must, a body of each
// hot key's own. The bare handler's one body never leaves the processor's cache.
func leastHits(h http.Handler) http.HandlerFunc {
	bodies := map[string][]byte{}
	for key := range hotKeys {
		recorder, r := httptest.NewRecorder(), item(key+1)
		h.ServeHTTP(recorder, r)
		bodies[r.URL.Path] = recorder.Body.Bytes()
	}
	fields := http.Header{
		"Content-Type": {"application/json"}, "Content-Length": {strconv.Itoa(len(bodies["/items/1"]))},
		"Etag": {strconv.Quote(rand.Text())}, "Age": {"0"}, "Cache-Status": {"corral; hit; detail=memory"},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), fields)
		_, _ = w.Write(bodies[r.URL.Path])
	}
}
