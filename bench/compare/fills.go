package main

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/middleware"
)

// herdTrial sends 1,000 requests for a new key to a fleet. Its figures are the
// milliseconds from the handler's end to the last answer, Redis commands, and runs.
// turn counts the herds, so that the handler ends at every phase of a poll.
func (b *bench) herdTrial(name string, instances int, turn *int) trial {
	body := document(1 << 10)
	var runs, ended atomic.Int64
	fleet := b.fleet(name, instances, setting{policy: longLived}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		runs.Add(1)
		time.Sleep(time.Duration(200+*turn*19%50) * time.Millisecond)
		serving(body)(w, r)
		ended.Store(time.Now().UnixNano())
	}))
	t := trial{name, func() []float64 {
		*turn++
		runs.Store(0)
		var late time.Duration
		commands := b.commands(func() {
			var all sync.WaitGroup
			for i := range 1000 {
				all.Go(func() { newClient().get(fleet[i%instances], item(*turn), body) })
			}
			all.Wait()
			late = time.Since(time.Unix(0, ended.Load()))
		})
		return []float64{late.Seconds() * 1000, commands, float64(runs.Load())}
	}}
	t.run() // opens the connections
	return t
}

func herd(b *bench) {
	names := []string{corralHTTP, corralGin, textbook, peerRedis}
	var trials []trial
	for _, name := range names {
		var turn int
		// A fleet's heartbeats would count against the others, so each lives for its own turn only.
		trials = append(trials, trial{name, func() []float64 {
			defer b.tidy()
			return b.herdTrial(name, 8, &turn).run()
		}})
	}
	f := interleave(2**rounds+1, trials...)
	b.table("A herd of 1,000 requests over 8 instances, 200 to 250 ms handler", "", "last answer, ms after the handler", "Redis commands", "handler runs")
	for _, name := range names {
		b.row(name, number(f.of(name, 0)), number(f.of(name, 1)), number(f.of(name, 2)))
	}
}

func misses(b *bench) {
	body, names := document(1<<10), []string{corralHTTP, corralGin, textbook, peerRedis}
	var trials []trial
	for _, name := range names {
		h := b.one(name, setting{policy: middleware.Policy{TTL: time.Minute}}, serving(body))
		trials = append(trials, timed(name, 2*slice, 64, func(c *client, n int) { c.get(h, item(n), body) }))
	}
	f := interleave(2**rounds+1, trials...)
	b.table("Every request a miss, 64 at once, 1 KiB", "", "requests a second")
	for _, name := range names {
		b.row(name, number(1e9/f.of(name, 0)))
	}
}

const (
	zipfKeys     = 100_000
	zipfRequests = 400_000
	zipfWorkers  = 256
	zipfPace     = 20_000 // requests a second
	withoutStale = "corral without StaleWhileRevalidate"
)

// zipfBodies are 70% 512 B, 25% 4 KiB and 5% 32 KiB.
var zipfBodies = slices.Concat(slices.Repeat([][]byte{document(512)}, 14), slices.Repeat([][]byte{document(4 << 10)}, 5), [][]byte{document(32 << 10)})

func zipfBody(key int) []byte { return zipfBodies[key*7%len(zipfBodies)] }

// spread calls op for each number below n, from many goroutines.
func spread(n int, op func(c *client, random *rand.Rand, i int)) {
	var all sync.WaitGroup
	for worker := range zipfWorkers {
		all.Go(func() {
			c, random := newClient(), rand.New(rand.NewPCG(2027, uint64(worker)))
			for i := worker; i < n; i += zipfWorkers {
				op(c, random, i)
			}
		})
	}
	all.Wait()
}

// zipfTrial's figures are requests a second, the 99th percentile in milliseconds,
// handler runs, and then the 99th percentile at a rate that all can serve.
func (b *bench) zipfTrial(label, name string, p middleware.Policy) trial {
	return trial{label, func() []float64 {
		defer b.tidy()
		var runs, delay atomic.Int64
		fleet := b.fleet(name, 8, setting{policy: p}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			runs.Add(1)
			time.Sleep(time.Duration(delay.Load()))
			key, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/items/"))
			serving(zipfBody(key))(w, r)
		}))
		spread(zipfKeys, func(c *client, _ *rand.Rand, key int) { c.get(fleet[key%8], item(key), zipfBody(key)) })
		time.Sleep(p.TTL) // every key has been seen, and has expired
		delay.Store(int64(20 * time.Millisecond))
		runs.Store(0)

		popularity, keys := rand.NewZipf(rand.New(rand.NewPCG(2027, 0)), 1.1, 1, zipfKeys-1), make([]int, zipfRequests+3*zipfPace)
		for i := range keys {
			keys[i] = int(popularity.Uint64())
		}
		send := func(keys []int, spacing time.Duration) (rate, p99 float64) {
			latencies, began := make([]float64, len(keys)), time.Now()
			spread(len(keys), func(c *client, random *rand.Rand, i int) {
				time.Sleep(time.Duration(i)*spacing - time.Since(began))
				start := time.Now()
				c.get(fleet[random.IntN(8)], item(keys[i]), zipfBody(keys[i]))
				latencies[i] = time.Since(start).Seconds() * 1000
			})
			return float64(len(keys)) / time.Since(began).Seconds(), quantile(latencies, 0.99)
		}
		rate, p99 := send(keys[:zipfRequests], 0)
		time.Sleep(200 * time.Millisecond) // lets the refreshes that were started count
		ran := runs.Load()
		_, pacedP99 := send(keys[zipfRequests:], time.Second/zipfPace)
		return []float64{rate, p99, float64(ran), pacedP99}
	}}
}

func zipf(b *bench) {
	plain := middleware.Policy{TTL: 3 * time.Second}
	stale := middleware.Policy{TTL: plain.TTL, StaleWhileRevalidate: time.Minute}
	f := interleave(min(*rounds, 5), b.zipfTrial(corralHTTP, corralHTTP, stale), b.zipfTrial(corralGin, corralGin, stale),
		b.zipfTrial(withoutStale, corralHTTP, plain), b.zipfTrial(textbook, textbook, plain))
	b.table("Zipf traffic", "", "requests a second", "p99, ms", "handler runs", "p99 at 20,000 a second, ms")
	for _, name := range []string{corralHTTP, corralGin, withoutStale, textbook} {
		b.row(name, number(f.of(name, 0)), number(f.of(name, 1)), number(f.of(name, 2)), number(f.of(name, 3)))
	}
}
