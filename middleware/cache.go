// Package middleware caches HTTP responses in Redis and stops cache stampedes:
// when a response is missing or has expired, a fleet of instances runs its
// handler once.
//
// Make one [Cache] for the process with [New], and wrap handlers with
// [Cache.Handler]. [Route.Serve] shows a request's life from top to bottom.
package middleware

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/link"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/store"
)

const (
	sweepInterval = time.Minute
	// closeTimeout bounds Close's wait for a handler that ignores its context.
	closeTimeout = 5 * time.Second
	// Notes get this fraction of the memory tier, or noteBytes if that is off.
	noteShare = 16
	noteBytes = 1 << 20
)

// ErrClosed is returned by the methods of a [Cache] that has been closed.
var ErrClosed = errors.New("corral: the cache is closed")

// Cache is one instance's share of the cache. It is safe for concurrent use.
type Cache struct {
	options Options
	headers *headerTable
	clock   *clock.Clock
	closed  atomic.Bool

	memory *memory.Tier
	notes  *memory.Tier // how recent runs ended, by the key that they ran for
	log    *purge.Log
	rdb    redis.UniversalClient
	link   *link.Link   // nil without Redis
	store  *store.Store // nil without Redis

	reads, flights singleflight.Group
	crowd          crowd
	refreshes      refreshes
	stats          statistics
	shapes         sync.Map // the routes that Inspect tries, by how they make keys

	ctx           context.Context // ends at Close
	cancel        context.CancelFunc
	stopListening func()
	sweeper       sync.WaitGroup
	close         func() error
	lateWrite     sync.Once
}

// New returns a cache on a standalone, Sentinel or Cluster client. With a nil
// client it caches in this process only. New fails on bad options and on a
// client that cannot keep corral's promises, never because Redis is unreachable.
func New(rdb redis.UniversalClient, o Options) (*Cache, error) {
	o, err := o.normalized()
	if err != nil {
		return nil, err
	}
	c := &Cache{options: o, headers: newHeaderTable(o.CredentialHeaders), clock: clock.New()}
	if o.MemoryBytes > 0 {
		c.memory, c.notes = memory.New(o.MemoryBytes-o.MemoryBytes/noteShare), memory.New(o.MemoryBytes/noteShare)
	} else {
		c.notes = memory.New(noteBytes)
	}
	if client := reflect.ValueOf(rdb); rdb != nil && (client.Kind() != reflect.Pointer || !client.IsNil()) {
		if err := c.connect(rdb); err != nil {
			return nil, fmt.Errorf("corral: %w", err)
		}
	}
	c.log = purge.New(purge.Config{Link: c.link, Clock: c.clock, OfflineTTL: o.OfflineTTL, Size: o.PurgeLogSize, Sweep: c.sweep})
	if c.link != nil {
		c.stopListening = c.link.Listen()
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	c.sweeper.Go(c.sweepRegularly)
	return c, nil
}

func (c *Cache) connect(rdb redis.UniversalClient) (err error) {
	o := &c.options
	c.rdb = rdb
	c.link, err = link.New(rdb, link.Config{Namespace: o.Namespace, Timeout: o.RedisTimeout, Logger: o.Logger, OnError: c.redisFailed})
	if err == nil {
		c.store, err = store.New(c.link, o.LockTTL)
	}
	return err
}

// Close hands this instance's locks to others, cancels its background refreshes
// and waits for its goroutines. It leaves the Redis client open. Later requests
// bypass the cache, and only writes still purge, so call it after the server has
// shut down. It fails if purges could not be delivered, or if a refresh still
// runs five seconds after it was cancelled.
func (c *Cache) Close() error { return c.close() }

func (c *Cache) shutDown() error {
	c.closed.Store(true)
	if c.link != nil {
		c.store.Close() // before the cancellation, which would count as a failure
		c.stopListening()
	}
	c.cancel()
	err := c.log.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if c.link != nil {
			c.link.Close()
		}
		c.sweeper.Wait()
		c.refreshes.close()
	}()
	select {
	case <-done:
	case <-time.After(closeTimeout):
		err = errors.Join(err, fmt.Errorf("a refresh or a Redis call still runs %v after it was cancelled", closeTimeout))
	}
	if err != nil {
		return fmt.Errorf("corral: %w", err)
	}
	return nil
}

func (c *Cache) sweepRegularly() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			c.sweep()
		case <-c.ctx.Done():
			return
		}
	}
}

// sweep frees what has expired or been purged, and brings the rest up to date
// with the purge index.
func (c *Cache) sweep() {
	now := c.clock.Now()
	dead := func(it *memory.Item) bool { return it.Gone(now) || !it.Valid(&c.log.Index) }
	c.memory.Sweep(dead)
	c.notes.Sweep(dead)
}
