package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
)

// bench is one run: its Redis, and what it has found.
type bench struct {
	redis    *redistest.Server
	admin    *redis.Client
	cleanUps []func()
	report
	day *dayReport
}

func (b *bench) later(f func()) { b.cleanUps = append(b.cleanUps, f) }

// tidy ends what a section started, and empties Redis.
func (b *bench) tidy() {
	for _, f := range slices.Backward(b.cleanUps) {
		f()
	}
	b.cleanUps = nil
	must(b.admin.FlushAll(context.Background()).Err())
	if wrong := wrongAnswers.Swap(0); wrong > 0 {
		panic(fmt.Sprint(wrong, " answers were wrong"))
	}
}

// commands counts the Redis commands that f causes, those inside scripts included.
func (b *bench) commands(f func()) float64 {
	before := redistest.Info(b.admin, "total_commands_processed")
	f()
	return float64(redistest.Info(b.admin, "total_commands_processed") - before - 1)
}

// trial is one contestant's round. It returns some figures.
type trial struct {
	name string
	run  func() []float64
}

// figures holds each contestant's medians.
type figures map[string][]float64

// of returns a contestant's figure, or 0 if it did not run.
func (f figures) of(name string, i int) float64 {
	if i >= len(f[name]) {
		return 0
	}
	return f[name][i]
}

// interleave runs the trials in turn, round after round, each round from the
// next one, and returns the median of each figure.
func interleave(rounds int, trials ...trial) figures {
	trials = slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return !regexp.MustCompile(*who).MatchString(t.name) })
	samples := map[string][][]float64{}
	for round := range rounds {
		for i := range trials {
			t := trials[(i+round)%len(trials)]
			runtime.GC()
			samples[t.name] = append(samples[t.name], t.run())
		}
		fmt.Fprint(os.Stderr, ".")
	}
	fmt.Fprintln(os.Stderr)
	medians := figures{}
	for name, runs := range samples {
		for i := range runs[0] {
			var column []float64
			for _, run := range runs {
				column = append(column, run[i])
			}
			medians[name] = append(medians[name], quantile(column, 0.5))
		}
	}
	return medians
}

func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

// timed is a trial that calls op from some goroutines for about d. Its figures
// are nanoseconds and allocations for each call. op gets a client of its own,
// and a number that no other call of the trial has.
func timed(name string, d time.Duration, workers int, op func(c *client, n int)) trial {
	var issued atomic.Int64
	return trial{name, func() []float64 {
		var before, after runtime.MemStats
		var calls atomic.Int64
		var stop atomic.Bool
		var all sync.WaitGroup
		runtime.ReadMemStats(&before)
		began := time.Now()
		time.AfterFunc(d, func() { stop.Store(true) })
		for range workers {
			all.Go(func() {
				const block = 256
				c, done := newClient(), 0
				for !stop.Load() {
					for n, i := int(issued.Add(block)), 0; i < block && !stop.Load(); i++ {
						op(c, n+i)
						done++
					}
				}
				calls.Add(int64(done))
			})
		}
		all.Wait()
		took := time.Since(began)
		runtime.ReadMemStats(&after)
		return []float64{float64(took) / float64(calls.Load()), float64(after.Mallocs-before.Mallocs) / float64(calls.Load())}
	}}
}

var wrongAnswers atomic.Int64

// client is an in-process response writer that checks what it is sent: every
// length, and the bytes of one response in 1,024.
type client struct {
	header       http.Header
	want         []byte
	size, status int
	served       int
}

func newClient() *client { return &client{header: http.Header{}} }

func (c *client) Header() http.Header    { return c.header }
func (c *client) WriteHeader(status int) { c.status = status }
func (c *client) Flush()                 {}

func (c *client) Write(p []byte) (int, error) {
	if c.served%1024 == 0 && c.want != nil && !bytes.HasPrefix(c.want[min(c.size, len(c.want)):], p) {
		wrongAnswers.Add(1)
	}
	c.size += len(p)
	return len(p), nil
}

// get sends r to h. A nil want accepts any body.
func (c *client) get(h http.Handler, r *http.Request, want []byte) {
	clear(c.header)
	c.want, c.size, c.status = want, 0, http.StatusOK
	h.ServeHTTP(c, r)
	if c.served++; c.status >= http.StatusBadRequest || want != nil && c.size != len(want) {
		wrongAnswers.Add(1)
	}
}

// request makes a GET. header alternates names and values.
func request(target string, header ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}

// template is a request as it reaches an app: with a query, a browser's 15 headers and a proxy's 4.
var template = request("/?page=2&sort=price&colour=green", slices.Concat(browser, []string{
	"Priority", "u=0, i", "Sec-Fetch-User", "?1",
	"X-Forwarded-For", "203.0.113.7, 10.0.0.2", "X-Forwarded-Proto", "https", "X-Real-Ip", "203.0.113.7",
	"X-Request-Id", "5f0c6a1e9b7d4c3a8e2f1d0b9a8c7e6f",
})...)

// item makes a GET for a numbered key, without the cost of parsing one.
func item(n int) *http.Request {
	r, u := *template, *template.URL
	u.Path = "/items/" + strconv.Itoa(n)
	r.URL, r.RequestURI = &u, u.Path+"?"+u.RawQuery
	return &r
}

// browser is what a desktop browser sends for a page.
var browser = []string{
	"Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
	"Accept-Encoding", "gzip, deflate, br, zstd", "Accept-Language", "en-GB,en;q=0.9,de;q=0.8", "Connection", "keep-alive",
	"Referer", "https://shop.example/search?q=kettle", "Sec-Ch-Ua", `"Chromium";v="150", "Not A Brand";v="24"`,
	"Sec-Ch-Ua-Mobile", "?0", "Sec-Ch-Ua-Platform", `"Linux"`, "Sec-Fetch-Dest", "document", "Sec-Fetch-Mode", "navigate",
	"Sec-Fetch-Site", "same-origin", "Upgrade-Insecure-Requests", "1",
	"User-Agent", "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Safari/537.36",
}

// document returns JSON-like text of a size, which compresses as a product list does.
func document(size int) []byte {
	random := rand.New(rand.NewPCG(2027, uint64(size)))
	text := []byte("[")
	for len(text) < size {
		text = fmt.Appendf(text, `{"id":%d,"sku":"%08x","price":%.2f,"in_stock":%t},`, random.IntN(1e6), random.Uint32(), random.Float64()*500, random.IntN(2) == 0)
	}
	return text[:size:size]
}

// serving returns a handler that writes body.
func serving(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Write(body)
	}
}
