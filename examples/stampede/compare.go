package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/corral/corral/middleware"
)

const (
	page    = "the product page"
	pageTag = "product"
	// patience keeps a busy machine or a distant Redis from counting as an outage.
	patience = 5 * time.Second
)

// row is what one herd of clients cost.
type row struct {
	Strategy    string  `json:"strategy"`
	Requests    int     `json:"requests"`
	HandlerRuns int64   `json:"handler_runs"`
	MedianMS    float64 `json:"median_ms"`
	SlowestMS   float64 `json:"slowest_ms"`

	path, note string
	expired    bool
}

// fleet is a set of instances that share only a Redis and a database.
type fleet struct {
	config
	namespace string // new for each run, so that a shared Redis is safe
	lifetime  time.Duration
	instances []instance
	runs      atomic.Int64
	refreshed chan struct{}
}

type instance struct {
	rdb    *redis.Client
	cache  *middleware.Cache
	server *httptest.Server
}

// compare sends one herd at each strategy.
func compare(c config, options *redis.Options) ([]row, error) {
	f := &fleet{config: c, namespace: "stampede-" + rand.Text(), lifetime: time.Minute + c.delay, refreshed: make(chan struct{}, 1)}
	defer f.close()
	for range c.instances {
		if err := f.addInstance(*options); err != nil {
			return nil, err
		}
	}
	rows := []row{
		{Strategy: "cache-aside", path: "/cache-aside", note: "cold key, no protection"},
		{Strategy: "singleflight", path: "/singleflight", note: "cold key, one run per instance"},
		{Strategy: "corral", path: "/corral", note: "cold key, one run for the fleet"},
		{Strategy: "corral-hit", path: "/corral", note: "the same key again"},
		{Strategy: "corral-stale", path: "/corral", note: "expired, refreshed in the background", expired: true},
	}
	for i := range rows {
		if err := f.measure(&rows[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", rows[i].Strategy, err)
		}
	}
	return rows, nil
}

func (f *fleet) measure(r *row) error {
	if r.expired {
		if err := f.instances[0].cache.Expire(context.Background(), pageTag); err != nil {
			return err
		}
	}
	latencies, err := f.herd(r.path)
	if err == nil && r.expired {
		err = f.awaitRefresh()
	}
	r.Requests, r.HandlerRuns = len(latencies), f.runs.Swap(0)
	r.MedianMS, r.SlowestMS = milliseconds(latencies[len(latencies)/2]), milliseconds(slices.Max(latencies))
	return err
}

func (f *fleet) addInstance(options redis.Options) error {
	rdb := redis.NewClient(&options)
	// Expire stands in for a TTL that ends here, so there is no write to hold off for.
	cache, err := middleware.New(rdb, middleware.Options{Namespace: f.namespace, RedisTimeout: patience, PurgeHoldOff: -1, Observe: f.observe})
	if err != nil {
		return errors.Join(err, rdb.Close())
	}
	cached := cache.Handler(middleware.Policy{TTL: f.lifetime, StaleWhileRevalidate: f.lifetime, FillTimeout: f.lifetime})

	mux := http.NewServeMux()
	mux.Handle("/cache-aside", serve(f.cacheAside(rdb, "cache-aside")))
	mux.Handle("/singleflight", serve(collapsed(f.cacheAside(rdb, "singleflight"))))
	mux.Handle("/corral", cached(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		middleware.Tag(w, pageTag)
		io.WriteString(w, f.query())
	})))
	f.instances = append(f.instances, instance{rdb, cache, httptest.NewServer(mux)})
	return nil
}

// query is the slow work that every strategy tries to save.
func (f *fleet) query() string {
	f.runs.Add(1)
	time.Sleep(f.delay)
	return page
}

// herd releases all clients at once, and returns their latencies, shortest first.
func (f *fleet) herd(path string) ([]time.Duration, error) {
	latencies, start := make([]time.Duration, f.clients), make(chan struct{})
	var clients errgroup.Group
	for i := range latencies {
		clients.Go(func() error {
			<-start
			began := time.Now()
			err := get(f.instances[i%len(f.instances)].server, path)
			latencies[i] = time.Since(began)
			return err
		})
	}
	close(start)
	err := clients.Wait()
	slices.Sort(latencies)
	return latencies, err
}

func (f *fleet) observe(_ context.Context, e middleware.Event) {
	if e.Kind == middleware.RefreshEvent {
		select {
		case f.refreshed <- struct{}{}:
		default:
		}
	}
}

// awaitRefresh lets the row count the run that no client waited for.
func (f *fleet) awaitRefresh() error {
	select {
	case <-f.refreshed:
		return nil
	case <-time.After(f.delay + 2*patience):
		return errors.New("the expired key was not refreshed")
	}
}

func (f *fleet) close() {
	for _, in := range f.instances {
		in.server.Close()
		in.cache.Close()
		_ = in.rdb.Close()
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
