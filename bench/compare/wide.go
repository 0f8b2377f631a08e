package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/corral/corral/middleware"
)

// feature is one kind of request. Each comes with a browser's headers.
type feature struct {
	name, method, query, body string
	header                    []string
	setting                   func(*setting)
	// handler acts before the body is written.
	handler func(http.ResponseWriter)
	// sent says how much of the body the client gets, if not all. Negative means any.
	sent func(size int) int
	// bare is set for the handler without a cache.
	bare bool
}

func tags(n int) func(http.ResponseWriter) {
	list := make([]string, n)
	for i := range list {
		list[i] = "product:" + strconv.Itoa(i)
	}
	return func(w http.ResponseWriter) { middleware.Tag(w, list...) }
}

func withHeader(name, value string) func(http.ResponseWriter) {
	return func(w http.ResponseWriter) { w.Header().Set(name, value) }
}

func features() []feature {
	nothing, flush := func(int) int { return 0 }, func(w http.ResponseWriter) {
		w.Header().Set("X-Accel-Buffering", "no")
		w.Header().Set("Cache-Control", "no-store")
		w.(http.Flusher).Flush()
	}
	var observed atomic.Int64
	return []feature{
		{name: "plain hit"},
		{name: "sorted query", query: "?colour=red&page=2&sort=price"},
		{name: "unsorted query", query: "?sort=price&page=2&colour=red"},
		{name: "ignored parameters", query: "?utm_source=news&page=2&utm_campaign=sale&gclid=Cj0KCQ", setting: func(s *setting) { s.policy.IgnoreQuery = []string{"utm_*", "gclid"} }},
		{name: "ignored cookies", header: []string{"Cookie", "_ga=GA1.2.1; _ga_X=GS1.1.2; consent=yes"}, setting: func(s *setting) { s.policy.IgnoreCookies = []string{"_ga*", "consent"} }},
		{name: "behind a proxy", header: []string{"X-Forwarded-Proto", "https", "X-Forwarded-Host", "shop.example", "X-Forwarded-For", "192.0.2.1"}},
		{name: "Vary", handler: withHeader("Vary", "Accept-Language")},
		{name: "partition", header: []string{"Authorization", "Bearer abc"}, setting: func(s *setting) {
			s.policy.Partition = func(r *http.Request) string { return r.Header.Get("Authorization") }
		}},
		{name: "1 tag", handler: tags(1)},
		{name: "1,000 tags", handler: tags(1000)},
		{name: "Compress", setting: func(s *setting) { s.policy.Compress = true }, sent: func(int) int { return -1 }},
		{name: "304", header: []string{"If-None-Match", `"v1"`}, handler: withHeader("Etag", `"v1"`), sent: nothing},
		{name: "range", header: []string{"Range", "bytes=0-49"}, sent: func(int) int { return 50 }},
		{name: "HEAD", method: http.MethodHead, sent: nothing},
		{name: "POST, 200 B", method: http.MethodPost, body: string(document(200)), setting: func(s *setting) { s.policy.Methods = []string{"POST"} }},
		{name: "stale hit", handler: withHeader("Cache-Control", "max-age=0, stale-while-revalidate=3600")},
		{name: "Observe", setting: func(s *setting) { s.options.Observe = func(context.Context, middleware.Event) { observed.Add(1) } }},
		{name: "no cache", bare: true},
		{name: "bypass by Skip", setting: func(s *setting) { s.policy.Skip = func(*http.Request) bool { return true } }},
		{name: "bypass by credentials", header: []string{"Authorization", "Bearer abc"}},
		{name: "no cache, flushed no-store", handler: flush, bare: true},
		{name: "flushed no-store", handler: flush},
	}
}

func (b *bench) featureTrial(f feature, name string, body []byte) trial {
	s := setting{policy: longLived}
	if f.setting != nil {
		f.setting(&s)
	}
	if f.bare {
		name = map[string]string{corralHTTP: bare, corralGin: bareGin}[name]
	}
	var runs atomic.Int64
	h := b.one(name, s, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.name == "stale hit" && runs.Add(1) > 1 {
			<-r.Context().Done() // the refresh stays under way
		}
		if f.handler != nil {
			f.handler(w)
		}
		serving(body)(w, r)
	}))
	r, want := request("/items/1"+f.query, slices.Concat(browser, f.header)...), body
	if f.sent != nil {
		if want = nil; f.sent(len(body)) >= 0 {
			want = body[:f.sent(len(body))]
		}
	}
	if f.method == http.MethodHead {
		newClient().get(h, r, body)
	}
	reader := bytes.NewReader(nil)
	if f.method != "" {
		r.Method, r.ContentLength, r.Body = f.method, int64(len(f.body)), io.NopCloser(reader)
	}
	content := []byte(f.body)
	op := func(c *client, _ int) {
		reader.Reset(content)
		c.get(h, r, want)
	}
	op(newClient(), 0)
	return timed(f.name, 40*time.Millisecond, 1, func(c *client, n int) {
		c.served = 1 // the first answer was compared; at 4 MiB, more would be all that is timed
		op(c, n)
	})
}

func wide(b *bench) {
	columns, results := []string{""}, []figures{}
	for _, name := range bothCorrals {
		for _, n := range []int{100, 16 << 10, 4 << 20} {
			var trials []trial
			for _, f := range features() {
				trials = append(trials, b.featureTrial(f, name, document(n)))
			}
			columns, results = append(columns, name[len("corral on "):]+", "+size(n)), append(results, interleave(*rounds, trials...))
			b.tidy()
		}
	}
	b.table("Every feature, in process, with a browser's headers: ns (allocations)", columns...)
	for _, f := range features() {
		cells := []string{f.name}
		for _, result := range results {
			cells = append(cells, fmt.Sprintf("%s (%.0f)", number(result.of(f.name, 0)), result.of(f.name, 1)))
		}
		b.row(cells...)
	}
}
