package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/middleware"
)

// latency is a trial whose figure is the median time of op in microseconds.
func latency(name string, calls int, op func()) trial {
	return trial{name, func() []float64 {
		times := make([]float64, calls)
		for i := range times {
			began := time.Now()
			op()
			times[i] = float64(time.Since(began)) / 1000
		}
		return []float64{quantile(times, 0.5)}
	}}
}

// filled starts an instance that holds some entries of 100 B with the tag "all", in memory and in Redis.
func (b *bench) filled(entries int) *instance {
	body := document(100)
	in := b.one(corralHTTP, setting{options: middleware.Options{MemoryBytes: 4 << 30, RedisTimeout: 10 * time.Second, OfflineTTL: time.Minute}, policy: longLived},
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			middleware.Tag(w, "all")
			serving(body)(w, r)
		}))
	spread(entries, func(c *client, _ *rand.Rand, key int) { c.get(in, item(key), body) })
	return in
}

func purges(b *bench) {
	ctx, body, rdb := context.Background(), document(1<<10), b.client()
	purging := func(name string, in *instance) trial {
		return latency(name, 300, func() { must(in.Purge(ctx, "all")) })
	}
	b.table("Purges", "", "")

	f := interleave(2**rounds+1, purging("8", b.fleet(corralHTTP, 8, setting{policy: longLived}, serving(body))[0]),
		latency(bareGet, 300, func() { rdb.Get(ctx, "none") }))
	b.row("A purge with 8 instances, µs", number(f.of("8", 0)))
	b.row("A Redis round trip, µs", number(f.of(bareGet, 0)))
	b.tidy()

	hitsBesidePurges(b)
	b.tidy()

	// Nothing reads the entries, so each purge finds them all still in place.
	f = interleave(2**rounds+1, purging("one", b.filled(1)), purging("million", b.filled(1_000_000)))
	b.row("A purge of a tag on 1 entry, µs", number(f.of("one", 0)))
	b.row("A purge of a tag on 1,000,000 entries, µs", number(f.of("million", 0)))
}

func hitsBesidePurges(b *bench) {
	const keys = 1000
	in, body, requests := b.filled(keys), document(100), make([]*http.Request, keys)
	for i := range requests {
		requests[i] = item(i)
	}
	hits := timed("quiet", slice, 1, func(c *client, n int) { c.get(in, requests[n%keys], body) })
	var purged int
	f := interleave(4**rounds+1, hits, trial{"busy", func() []float64 {
		ctx, stop := context.WithCancel(context.Background())
		done, began, before := make(chan struct{}), time.Now(), purged
		go func() {
			defer close(done)
			for ; ctx.Err() == nil; purged++ {
				time.Sleep(time.Duration(purged-before)*time.Millisecond - time.Since(began))
				must(in.Purge(context.Background(), "other "+strconv.Itoa(purged)))
			}
		}()
		figures := hits.run()
		stop()
		<-done
		return []float64{figures[0], float64(purged-before) / time.Since(began).Seconds()}
	}})
	b.row("A memory hit, ns", number(f.of("quiet", 0)))
	b.row(fmt.Sprintf("The same beside %s purges a second of other tags, ns", number(f.of("busy", 1))), number(f.of("busy", 0)))
	notFromMemory := -keys
	for _, c := range in.Stats().Routes[0].Requests {
		if c.Reason != "memory" {
			notFromMemory += int(c.Count)
		}
	}
	b.row("Entries that those purges cost the memory tier", strconv.Itoa(notFromMemory))
}

func instances(b *bench) {
	b.table("More instances: Redis commands, heartbeats included", "Instances", "a herd of 1,000", "a purge", "a second at idle", "a purge's time, µs")
	for _, n := range []int{2, 8, 64} {
		var turn int
		herds := interleave(*rounds, b.herdTrial(corralHTTP, n, &turn))
		b.tidy()
		const idle, count = 6, 200
		in := b.fleet(corralHTTP, n, setting{policy: longLived}, http.NotFoundHandler())[0]
		atIdle := b.commands(func() { time.Sleep(idle * time.Second) }) / idle
		var took float64
		perPurge := b.commands(func() { took = latency("", count, func() { must(in.Purge(context.Background(), "t")) }).run()[0] }) / count
		b.row(strconv.Itoa(n), number(herds.of(corralHTTP, 1)), number(perPurge), number(atIdle), number(took))
		b.tidy()
	}
}

func heap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func manyKeys(b *bench) {
	b.table("More keys: 100 B bodies with one tag, read at random", "Keys", "ns a hit", "heap bytes an entry", "as counted for MemoryBytes", "Redis bytes an entry")
	for _, n := range []int{10_000, 100_000, 1_000_000} {
		heapBefore, redisBefore := heap(), redistest.Info(b.admin, "used_memory")
		in, body := b.filled(n), document(100)
		inHeap, inRedis := heap()-heapBefore, float64(redistest.Info(b.admin, "used_memory")-redisBefore)
		r, targets := item(0), make([]string, n)
		for i, key := range rand.Perm(n) {
			targets[i] = item(key).RequestURI
		}
		f := interleave(*rounds, timed(corralHTTP, slice, 1, func(c *client, i int) {
			r.URL.Path, _, _ = strings.Cut(targets[i%n], "?")
			r.RequestURI = targets[i%n]
			c.get(in, r, body)
		}))
		each := func(total float64) string { return number(total / float64(n)) }
		b.row(number(float64(n)), number(f.of(corralHTTP, 0)), each(inHeap), each(float64(in.Stats().MemoryBytes)), each(inRedis))
		b.tidy()
	}
}
