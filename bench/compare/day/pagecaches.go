package day

import (
	"context"
	"errors"
	"net/http"
	"time"

	gincache "github.com/chenyahui/gin-cache"
	"github.com/chenyahui/gin-cache/persist"
	"github.com/gin-gonic/gin"
	redisv8 "github.com/go-redis/redis/v8"
	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/bench/compare/polling"
)

// A peer gives Redis as long as corral does, and does not try again, so that an outage costs it no waiting.
const (
	redisTimeout = 250 * time.Millisecond
	noRetries    = -1
)

// pageKey leaves out the query and the cookies, and gives each account's page a key of its own.
func pageKey(r *http.Request) string {
	of, _ := rowOf(r)
	return "page:" + of.String()
}

// indexPages gives a cache of pages the invalidation that it lacks. A set in Redis
// names the pages that show each row, and a write deletes exactly those.
func (p *pod) indexPages() *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: p.network.Addr, MaxRetries: noRetries, ReadTimeout: redisTimeout})
	p.shop.shown = func(_ http.ResponseWriter, r *http.Request, rows []row) {
		pipeline, key := rdb.Pipeline(), pageKey(r)
		for _, shown := range rows[1:] { // a row's own page is known without a set
			pipeline.SAdd(p.life, "shows:"+shown.String(), key)
		}
		_, _ = pipeline.Exec(p.life) // without Redis the page is not stored either
	}
	p.shop.changed = p.insisting(func(ctx context.Context, r row) error {
		pages, err := rdb.SMembers(ctx, "shows:"+r.String()).Result()
		if err != nil {
			return err
		}
		return rdb.Del(ctx, append(pages, "page:"+r.String())...).Err()
	})
	return rdb
}

// textbook caches every page, the personal one too, behind the polling lock.
func textbook(p *pod) error {
	rdb := p.indexPages()
	p.release = func() { _ = rdb.Close() }
	cached := func(h http.Handler) http.Handler { return polling.New(rdb, p.lifetime, pageKey, h) }
	p.Handler = p.shop.routes(cached, cached)
	return nil
}

// ginCache caches every page, the personal one too, in its Redis store, with a strategy that gives the key.
func ginCache(p *pod) error {
	index := p.indexPages()
	rdb := redisv8.NewClient(&redisv8.Options{Addr: p.network.Addr, MaxRetries: noRetries, ReadTimeout: redisTimeout})
	p.release = func() { _ = errors.Join(index.Close(), rdb.Close()) }
	router := gin.New()
	router.Any("/*path", gincache.Cache(persist.NewRedisStore(rdb), p.lifetime,
		gincache.WithCacheStrategyByRequest(func(c *gin.Context) (bool, gincache.Strategy) {
			return c.Request.Method == http.MethodGet, gincache.Strategy{CacheKey: pageKey(c.Request)}
		})), gin.WrapH(p.shop.routes(uncached, uncached)))
	p.Handler = router
	return nil
}
