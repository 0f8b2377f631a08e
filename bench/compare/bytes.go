package main

import (
	"fmt"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/corral/corral/bench/compare/day"
	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/middleware"
)

// redisBytes stores the same bodies with each contestant, and asks Redis how much it has grown.
func redisBytes(b *bench) {
	const keys = 500
	b.table("Redis bytes for each entry", "", "body", "corral", "corral under Compress", peerRedis, textbook, "corral's share of the textbook's")
	row := func(label string, body func(key int) []byte) {
		h := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			key, _ := strconv.Atoi(path.Base(r.URL.Path))
			serving(body(key))(w, r)
		})
		each := func(name string, compress bool) float64 {
			defer b.tidy()
			in := b.one(name, setting{policy: middleware.Policy{TTL: time.Hour, Compress: compress}}, h)
			newClient().get(in, item(keys), nil) // opens the connections
			before := dataset(b)
			for key := range keys {
				newClient().get(in, item(key), nil)
			}
			return (dataset(b) - before) / keys
		}
		var plain float64
		for key := range keys {
			plain += float64(len(body(key))) / keys
		}
		ours, theirs := each(corralHTTP, false), each(textbook, false)
		b.row(label, number(plain), number(ours), number(each(corralHTTP, true)), number(each(peerRedis, false)), number(theirs), fmt.Sprintf("%.2f", ours/theirs))
	}
	shop, err := day.NewTrace(day.Usual)
	must(err)
	row("the shop's product pages", shop.ProductPage)
	for _, n := range []int{1 << 10, 4 << 10, 16 << 10, 256 << 10} {
		// Sizes vary by up to a quarter, or all would fall into one of the allocator's classes.
		text := document(n + n/4)
		row("JSON from "+size(n), func(key int) []byte { return text[:n+n/4*key/keys] })
	}
}

// dataset leaves out the clients' buffers.
func dataset(b *bench) float64 {
	return float64(redistest.Info(b.admin, "used_memory") - redistest.Info(b.admin, "mem_clients_normal"))
}
