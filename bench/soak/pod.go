//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

const (
	memoryBytes = 4 << 20
	maxFills    = 4
	roundTrip   = time.Millisecond
	offlineTTL  = 2 * time.Second
)

// pod is a cache in a child process, behind its own proxy to Redis.
type pod struct {
	url     string
	proxy   *redistest.Proxy
	command *exec.Cmd
	input   io.Closer
}

// vitals is what must stay flat.
type vitals struct {
	HeapMiB    float64
	Goroutines int
	// Queries is the most that the pod has had at the database at once.
	Queries int
}

func (v vitals) max(other vitals) vitals {
	return vitals{max(v.HeapMiB, other.HeapMiB), max(v.Goroutines, other.Goroutines), max(v.Queries, other.Queries)}
}

// gauge counts what is under way, and remembers its peak.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) add(n int) (peak int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
	return g.peak
}

func startPod(index int, redisAddress, database string) (*pod, error) {
	proxy, err := redistest.NewProxy(redisAddress)
	if err != nil {
		return nil, err
	}
	proxy.Shape(roundTrip, 0)
	p := &pod{proxy: proxy, command: exec.Command(os.Args[0], "pod", rig.Frameworks[index%2].Name, proxy.Addr, database)}
	p.command.Stderr = os.Stderr
	if p.input, err = p.command.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(output).ReadString('\n')
	p.url = strings.TrimSpace(line)
	return p, err
}

func (p *pod) stop() {
	_ = p.command.Process.Kill()
	_ = p.command.Wait()
	p.proxy.Close()
}

// servePod is a child's life. It ends when the parent closes its input, or dies.
func servePod(framework, redisAddress, database string) error {
	cache, err := middleware.New(redis.NewClient(&redis.Options{Addr: redisAddress}), middleware.Options{
		MemoryBytes: memoryBytes, OfflineTTL: offlineTTL, PurgeLogSize: 2000, MaxFills: maxFills, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	policy := middleware.Policy{TTL: 10 * time.Second, Jitter: 5 * time.Second, StaleWhileRevalidate: 30 * time.Second, Compress: true}
	var queries gauge
	items := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		middleware.Tag(w, r.PathValue("id"))
		queries.add(1)
		body, _, err := fetch(r.Context(), http.MethodGet, database+r.URL.Path)
		queries.add(-1)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		if r.URL.Query().Has("large") {
			key, _ := strconv.Atoi(r.PathValue("id"))
			body = enlarge(key, body)
		}
		io.WriteString(w, body)
	})
	mux := http.NewServeMux()
	for _, f := range rig.Frameworks {
		if f.Name == framework {
			mux.Handle("/items/", f.Mount(cache, policy, items))
		}
	}
	mux.HandleFunc("POST /purge/{id}", func(w http.ResponseWriter, r *http.Request) {
		if err := cache.Purge(r.Context(), r.PathValue("id")); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /vitals", func(w http.ResponseWriter, _ *http.Request) {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		_ = json.NewEncoder(w).Encode(vitals{float64(m.HeapAlloc) / (1 << 20), runtime.NumGoroutine(), queries.add(0)})
	})
	fmt.Println(httptest.NewServer(mux).URL)
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
