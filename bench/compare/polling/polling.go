// Package polling is stampede protection as it is usually taught: GET; on a miss
// singleflight, a redsync lock, a second look and SET; losers poll every 50 ms.
package polling

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"
)

type cache struct {
	rdb     *redis.Client
	locks   *redsync.Redsync
	flights singleflight.Group
	key     func(*http.Request) string
	ttl     time.Duration
	next    http.Handler
}

// New caches a handler that always answers 200. It stores only the content type and the
// body, so that decoding costs it nothing. Without Redis, requests still share a run on each instance.
func New(rdb *redis.Client, ttl time.Duration, key func(*http.Request) string, next http.Handler) http.Handler {
	return &cache{rdb: rdb, locks: redsync.New(goredis.NewPool(rdb)), key: key, ttl: ttl, next: next}
}

func (c *cache) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := c.key(r)
	value, err := c.rdb.Get(r.Context(), key).Bytes()
	if err != nil {
		filled, _, _ := c.flights.Do(key, func() (any, error) {
			if errors.Is(err, redis.Nil) {
				return c.fill(r, key), nil
			}
			return c.run(r), nil
		})
		value = filled.([]byte)
	}
	contentType, body, _ := bytes.Cut(value, []byte("\n"))
	w.Header().Set("Content-Type", string(contentType))
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Write(body)
}

func (c *cache) fill(r *http.Request, key string) []byte {
	ctx := context.Background()
	for {
		mutex := c.locks.NewMutex(key + ":lock")
		locked := mutex.TryLockContext(ctx) == nil
		if locked {
			defer func() { _, _ = mutex.UnlockContext(ctx) }()
		} else {
			time.Sleep(50 * time.Millisecond)
		}
		switch value, err := c.rdb.Get(ctx, key).Bytes(); {
		case err == nil:
			return value
		case !errors.Is(err, redis.Nil):
			return c.run(r)
		case locked:
			value = c.run(r)
			c.rdb.Set(ctx, key, value, c.ttl) // if this fails, the next request is a miss
			return value
		}
	}
}

func (c *cache) run(r *http.Request) []byte {
	recorder := httptest.NewRecorder()
	c.next.ServeHTTP(recorder, r)
	return append([]byte(recorder.Header().Get("Content-Type")+"\n"), recorder.Body.Bytes()...)
}
