package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/corral/corral/middleware"
)

const (
	keys          = 1000
	ttl           = 2 * time.Second
	jitter        = 5 * time.Second
	sweepInterval = 500 * time.Millisecond
)

// sweep is how many keys one pass over them found newly expired.
type sweep struct {
	at              time.Duration
	plain, jittered int64
}

// watchExpiry fills two sets of keys, and asks for each key until it has expired.
func watchExpiry() ([]sweep, error) {
	// Jitter needs no Redis, and a shared one is spared 2,000 keys.
	cache, err := middleware.New(nil, middleware.Options{})
	if err != nil {
		return nil, err
	}
	defer cache.Close()
	plain, jittered := newKeySet(cache, 0), newKeySet(cache, jitter)
	defer plain.server.Close()
	defer jittered.server.Close()
	for _, set := range []*keySet{jittered, plain} {
		if _, err := set.visit(); err != nil {
			return nil, err
		}
	}

	var sweeps []sweep
	filled, ticks := time.Now(), time.Tick(sweepInterval)
	for left := int64(2 * keys); left > 0; {
		<-ticks
		s := sweep{at: time.Since(filled)}
		if s.plain, err = plain.visit(); err != nil {
			return nil, err
		}
		if s.jittered, err = jittered.visit(); err != nil {
			return nil, err
		}
		sweeps, left = append(sweeps, s), left-s.plain-s.jittered
	}
	return sweeps, nil
}

// keySet is a server that counts the handler runs of each key.
type keySet struct {
	server *httptest.Server
	prefix string // of its URLs
	runs   [keys]atomic.Int64
	recent atomic.Int64
}

func newKeySet(cache *middleware.Cache, jitter time.Duration) *keySet {
	s := &keySet{prefix: "/jitter-" + jitter.String() + "?key="}
	cached := cache.Handler(middleware.Policy{TTL: ttl, Jitter: jitter})
	s.server = httptest.NewServer(cached(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, err := strconv.Atoi(r.URL.Query().Get("key"))
		if err != nil || key < 0 || key >= keys {
			http.NotFound(w, r)
			return
		}
		s.runs[key].Add(1)
		s.recent.Add(1)
		io.WriteString(w, page)
	})))
	return s
}

// visit asks for the keys that have yet to expire, and returns the runs that this caused.
func (s *keySet) visit() (int64, error) {
	var clients errgroup.Group
	clients.SetLimit(8)
	for key := range keys {
		if s.runs[key].Load() < 2 {
			clients.Go(func() error { return get(s.server, s.prefix+strconv.Itoa(key)) })
		}
	}
	err := clients.Wait()
	return s.recent.Swap(0), err
}
