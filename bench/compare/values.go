package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"

	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

const (
	copied, uncopied, aside = "corral", "corral, NoCopy", "rueidisaside"
	valueSlice              = 100 * time.Millisecond
)

type product struct {
	ID    int64
	Name  string
	Price float64
	Tags  []string
}

// productOf returns a product whose JSON has about the given size.
func productOf(size int) product {
	p := product{ID: 42, Name: "Electric kettle, 1.7 l", Price: 29.9}
	for i := range (size - 64) / 12 {
		p.Tags = append(p.Tags, fmt.Sprintf("tag-%05d", i))
	}
	return p
}

func typedValues(b *bench) {
	valueHits(b)
	b.tidy()
	valueBatches(b)
}

func (b *bench) valueCache(rdb redis.UniversalClient, o middleware.Options) *middleware.Cache {
	cache, err := middleware.New(rdb, o)
	must(err)
	b.later(func() { must(cache.Close()) })
	return cache
}

func valueHits(b *bench) {
	ctx, names := context.Background(), []string{copied, uncopied, aside}
	cache := b.valueCache(b.client(), middleware.Options{})
	untyped, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: rueidis.ClientOption{InitAddress: []string{b.redis.Addr}}})
	must(err)
	b.later(untyped.Close)
	peer := rueidisaside.NewTypedCacheAsideClient(untyped,
		func(p *product) (string, error) { text, err := json.Marshal(p); return string(text), err },
		func(text string) (*product, error) { p := new(product); return p, json.Unmarshal([]byte(text), p) })

	b.table("Memory hit on a value, ns a call (allocations)", append([]string{""}, names...)...)
	for _, n := range []int{100, 1 << 10, 64 << 10, 1 << 20} {
		want, key := productOf(n), strconv.Itoa(n)
		check := func(p *product, err error) {
			if err != nil || len(p.Tags) != len(want.Tags) {
				wrongAnswers.Add(1)
			}
		}
		gets := map[string]func(*client, int){aside: func(*client, int) {
			check(peer.Get(ctx, time.Hour, key, func(context.Context, string) (*product, error) { return &want, nil }))
		}}
		for _, name := range names[:2] {
			g, err := values.New(cache, name, values.Policy{TTL: time.Hour, NoCopy: name == uncopied},
				func(context.Context, string) (product, error) { return want, nil })
			must(err)
			gets[name] = func(*client, int) { p, err := g.Get(ctx, key); check(&p, err) }
		}
		var trials []trial
		for _, name := range names {
			gets[name](nil, 0)
			trials = append(trials, timed(name, valueSlice, 1, gets[name]))
		}
		f, cells := interleave(2**rounds+1, trials...), []string{size(n)}
		for _, name := range names {
			cells = append(cells, fmt.Sprintf("%s (%.0f)", number(f.of(name, 0)), f.of(name, 1)))
		}
		b.row(cells...)
	}
}

// distant is a connection whose every request takes a millisecond longer.
type distant struct{ net.Conn }

func (c distant) Write(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return c.Conn.Write(p)
}

func valueBatches(b *bench) {
	ctx, want := context.Background(), productOf(100)
	group := func() *values.Group[int64, product] {
		// The large buffer makes a pipeline one write, and so one delay.
		rdb := redis.NewClient(&redis.Options{Addr: b.redis.Addr, WriteBufferSize: 1 << 20, Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return distant{conn}, err
		}})
		b.later(func() { _ = rdb.Close() })
		g, err := values.NewBatch(b.valueCache(rdb, middleware.Options{MemoryBytes: 512 << 20}), "batch", values.Policy{TTL: time.Hour},
			func(_ context.Context, keys []int64) (map[int64]product, error) {
				found := make(map[int64]product, len(keys))
				for _, key := range keys {
					found[key] = want
				}
				return found, nil
			})
		must(err)
		return g
	}
	first, second := group(), group()
	var last atomic.Int64
	b.table("GetMany of 100 B values with an instant loader, 1 ms from Redis, ms a call", "Keys", "cold", "from Redis", "from memory")
	for _, n := range []int{1, 10, 100, 1000, 10_000} {
		f := interleave(map[bool]int{true: *rounds, false: 4**rounds + 1}[n > 1000], trial{copied, func() (took []float64) {
			keys := make([]int64, n)
			for i := range keys {
				keys[i] = last.Add(1)
			}
			for _, g := range []*values.Group[int64, product]{first, second, second} {
				began := time.Now()
				if found, err := g.GetMany(ctx, keys); err != nil || len(found) != n {
					wrongAnswers.Add(1)
				}
				took = append(took, time.Since(began).Seconds()*1000)
			}
			return took
		}})
		b.row(strconv.Itoa(n), number(f.of(copied, 0)), number(f.of(copied, 1)), fmt.Sprintf("%.3f", f.of(copied, 2)))
	}
}
