package main

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"time"

	"github.com/corral/corral/middleware"
)

const slice = 300 * time.Millisecond

func memoryHit(b *bench) {
	body, names := document(1<<10), []string{corralHTTP, corralGin, peerMemory, floor, floorScan, bare, bareGin}
	measure := func(r *http.Request, workers int) figures {
		var trials []trial
		for _, name := range names {
			h := b.one(name, setting{policy: longLived}, serving(body))
			newClient().get(h, r, body)
			trials = append(trials, timed(name, slice, workers, func(c *client, _ int) { c.get(h, r, body) }))
		}
		return interleave(2**rounds+1, trials...)
	}
	alone, together, plain := measure(item(1), 1), measure(item(1), runtime.NumCPU()), measure(request("/items/1"), 1)
	b.table("Memory hit, in process, 1 KiB", "", "ns", "allocations", "ns on all cores at once", "ns with no query or header")
	for _, name := range names {
		b.row(name, number(alone.of(name, 0)), fmt.Sprintf("%.0f", alone.of(name, 1)), number(together.of(name, 0)), number(plain.of(name, 0)))
	}
}

// redisTrials fills some keys for each contestant, and for a bare GET, and reads them back.
func redisTrials(b *bench, body []byte, keys, workers int) figures {
	ctx, rdb := context.Background(), b.client()
	names, requests := make([]string, keys), make([]*http.Request, keys)
	for i := range keys {
		names[i], requests[i] = "bare:"+strconv.Itoa(i), item(i)
		must(rdb.Set(ctx, names[i], body, 0).Err())
	}
	trials := []trial{timed(bareGet, slice, workers, func(_ *client, n int) {
		if value, _ := rdb.Get(ctx, names[n%keys]).Bytes(); len(value) != len(body) {
			wrongAnswers.Add(1)
		}
	})}
	for _, name := range []string{corralHTTP, corralGin, peerRedis, textbook} {
		h := b.one(name, setting{options: middleware.Options{MemoryBytes: -1}, policy: longLived}, serving(body))
		for _, r := range requests {
			newClient().get(h, r, body)
		}
		trials = append(trials, timed(name, slice, workers, func(c *client, n int) { c.get(h, requests[n%keys], body) }))
	}
	defer b.tidy()
	return interleave(2**rounds+1, trials...)
}

func redisHits(b *bench) {
	names := []string{corralHTTP, corralGin, peerRedis, textbook, bareGet}
	b.table("Redis hit with the memory tier off, µs a call", append([]string{""}, names...)...)
	row := func(label string, f figures) {
		cells := []string{label}
		for _, name := range names {
			cells = append(cells, number(f.of(name, 0)/1000))
		}
		b.row(cells...)
	}
	// A worker walks a block of 256 keys, so this many keep all 64 apart.
	row("64 at once, 1 KiB", redisTrials(b, document(1<<10), 64*256+1, 64))
	for _, n := range []int{1 << 10, 16 << 10, 64 << 10, 256 << 10} {
		row("alone, "+size(n), redisTrials(b, document(n), 16, 1))
	}
}
