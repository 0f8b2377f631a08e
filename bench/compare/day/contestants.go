package day

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

// Contestant is a way to cache the shop.
type Contestant struct {
	Name string
	// Ours is set for corral, and Peer for those that it is measured against.
	Ours, Peer bool
	// Program is what must be installed, if anything.
	Program string
	install func(*pod) error
}

// Contestants lists them all. Each one's function says how it is set up.
var Contestants = []Contestant{
	{Name: "corral", Ours: true, install: corral(0)},
	{Name: "corral, StaleIfOffline", Ours: true, install: corral(time.Minute)},
	{Name: "textbook", Peer: true, install: textbook},
	{Name: "gin-cache", Peer: true, install: ginCache},
	{Name: "rueidisaside", Peer: true, install: aside},
	{Name: "Varnish", Peer: true, Program: varnishd, install: behindVarnish(false)},
	{Name: "Varnish, ESI", Peer: true, Program: varnishd, install: behindVarnish(true)},
	{Name: "no cache", install: func(p *pod) error {
		p.Handler = p.shop.routes(uncached, uncached)
		return nil
	}},
}

// corral is set up as examples/shop is, with default options. Rows are values in a batch group, public
// pages are cached around them, and the personal page is made anew from values. A write purges its row's value.
func corral(staleIfOffline time.Duration) func(*pod) error {
	return func(p *pod) error {
		rdb := redis.NewClient(&redis.Options{Addr: p.network.Addr})
		cache, err := middleware.New(rdb, middleware.Options{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		p.stats = cache.Stats
		p.release = func() { _ = errors.Join(cache.Close(), rdb.Close()) } // a killed pod cannot close well
		rows, err := values.NewBatch(cache, "row", values.Policy{TTL: p.lifetime, StaleWhileRevalidate: p.lifetime, StaleIfOffline: staleIfOffline}, p.shop.db.read)
		if err != nil {
			return err
		}
		p.shop.read = rows.GetMany
		p.shop.changed = func(ctx context.Context, r row) { _ = rows.Purge(ctx, r) } // corral delivers it when Redis is back
		p.Handler = p.shop.routes(cache.Handler(middleware.Policy{
			Name: "pages", TTL: p.lifetime, StaleWhileRevalidate: p.lifetime, StaleIfOffline: staleIfOffline,
			Public: true, IgnoreQuery: []string{"utm_*", "gclid"},
		}), uncached)
		return nil
	}
}
