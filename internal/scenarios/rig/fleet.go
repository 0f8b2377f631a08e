package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/middleware"
)

// Host is the Host of every request, so that all pods make the same keys.
const Host = "shop.example"

// Handler is a test's handler. run counts its runs over the whole fleet, from 1.
type Handler func(w http.ResponseWriter, r *http.Request, run int)

// Numbered answers with the run's number.
func Numbered(w http.ResponseWriter, _ *http.Request, run int) { fmt.Fprint(w, "run ", run) }

// Config describes a fleet. The zero value is one pod with a one-minute TTL.
type Config struct {
	Pods int
	// Options gets a namespace of the fleet's own, a silent logger, no PurgeHoldOff, and timeouts
	// that a busy machine does not reach, where it sets none.
	Options middleware.Options
	Policy  middleware.Policy
	// NoTTL leaves a zero Policy.TTL as it is.
	NoTTL   bool
	Handler Handler
	// Outer wraps the router.
	Outer func(http.Handler) http.Handler
	// Connect makes a pod's client. The default is the shared server's.
	Connect func() redis.UniversalClient
	// Proxied puts a proxy between each pod and the shared server.
	Proxied bool
	// Offline skips the wait for the pods to join the purge log.
	Offline bool
}

// NoRedis is a Config.Connect for a cache of one process.
func NoRedis() redis.UniversalClient { return nil }

// Fleet is some pods on one Redis and namespace.
type Fleet struct {
	Config
	Pods []*Pod

	t         testing.TB
	framework Framework
	runs      atomic.Int64
}

// Pod is one cache with its own Redis client.
type Pod struct {
	*middleware.Cache
	Client  redis.UniversalClient
	Proxy   *redistest.Proxy
	Handler http.Handler

	t      testing.TB
	server func() *httptest.Server
}

// Start starts a fleet, which ends with the test.
func (f Framework) Start(t testing.TB, c Config) *Fleet {
	t.Helper()
	o := &c.Options
	o.Namespace, o.Logger = cmp.Or(o.Namespace, rand.Text()), cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.RedisTimeout, o.LockTTL, o.OfflineTTL = cmp.Or(o.RedisTimeout, 10*time.Second), cmp.Or(o.LockTTL, Patience), cmp.Or(o.OfflineTTL, 2*Patience)
	o.PurgeHoldOff = cmp.Or(o.PurgeHoldOff, -1)
	if !c.NoTTL {
		c.Policy.TTL = cmp.Or(c.Policy.TTL, time.Minute)
	}
	if c.Handler == nil {
		c.Handler = Numbered
	}
	fleet := &Fleet{Config: c, t: t, framework: f}
	if c.Connect == nil && !Redis.Real() {
		t.Cleanup(func() { Redis.Forget(o.Namespace + ":") })
	}
	for range max(c.Pods, 1) {
		fleet.Add()
	}
	return fleet
}

// Add starts another pod with the fleet's present Config.
func (f *Fleet) Add() *Pod {
	t := f.t
	t.Helper()
	p := &Pod{t: t}
	var err error
	switch {
	case f.Connect != nil:
		p.Client = f.Connect()
	case f.Proxied:
		p.Proxy, err = redistest.NewProxy(Redis.Addr)
		Must(t, err)
		t.Cleanup(p.Proxy.Close)
		p.Client = redis.NewClient(&redis.Options{Addr: p.Proxy.Addr})
	default:
		p.Client = Redis.Client()
	}
	p.Cache, err = middleware.New(p.Client, f.Options)
	Must(t, err)
	t.Cleanup(p.stop)
	p.Handler = f.mount(p.Cache)
	p.server = sync.OnceValue(func() *httptest.Server {
		server := httptest.NewUnstartedServer(p.Handler)
		server.Config.ErrorLog = log.New(&Log{}, "", 0)
		server.Start()
		t.Cleanup(server.Close)
		return server
	})
	if !f.Offline {
		p.AwaitOnline()
	}
	f.Pods = append(f.Pods, p)
	return p
}

// Stop ends the pods before the test does.
func (f *Fleet) Stop() {
	for _, p := range f.Pods {
		p.stop()
	}
}

func (p *Pod) stop() {
	if _ = p.Close(); p.Client != nil { // a test may have left Redis broken
		_ = p.Client.Close()
	}
}

// Bare returns a pod that has the fleet's handler and no cache.
func (f *Fleet) Bare() *Pod { return &Pod{t: f.t, Handler: f.mount(nil)} }

func (f *Fleet) mount(cache *middleware.Cache) http.Handler {
	handler := f.Handler
	h := f.framework.Mount(cache, f.Policy, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler(w, r, int(f.runs.Add(1)))
	}))
	if f.Outer != nil {
		return f.Outer(h)
	}
	return h
}

// Runs returns how often the handler has been started.
func (f *Fleet) Runs() int { return int(f.runs.Load()) }

// WantRuns fails the test unless the handler has been started n times.
func (f *Fleet) WantRuns(n int) {
	f.t.Helper()
	Equal(f.t, "handler runs", f.Runs(), n)
}

// AwaitRuns waits until the handler has been started n times.
func (f *Fleet) AwaitRuns(n int) {
	f.t.Helper()
	Until(f.t, fmt.Sprint(n, " runs have started"), func() bool { return f.Runs() >= n })
}

// AwaitWaiting waits until n requests wait for a run or for a slot.
func (f *Fleet) AwaitWaiting(n int) {
	f.t.Helper()
	Until(f.t, fmt.Sprint(n, " requests wait"), func() bool {
		var waiting int64
		for _, p := range f.Pods {
			waiting += p.Stats().Waiting
		}
		return waiting == int64(n)
	})
}

// Herd starts n requests, spread over the pods.
func (f *Fleet) Herd(n int, target string, header ...string) Calls {
	calls := make(Calls, n)
	for i := range calls {
		calls[i] = f.Pods[i%len(f.Pods)].Go(context.Background(), target, header...)
	}
	return calls
}

// AwaitOnline waits until the pod uses Redis.
func (p *Pod) AwaitOnline() {
	p.t.Helper()
	Until(p.t, "the pod is online", func() bool { s := p.Stats(); return !s.Offline && !s.BreakerOpen })
}

// Stored lists what the pod finds stored for a target.
func (p *Pod) Stored(target string) []middleware.Stored {
	p.t.Helper()
	stored, err := p.Inspect(NewRequest(http.MethodGet, target, ""))
	Must(p.t, err)
	return stored
}

// AwaitExpiry waits until the target has no fresh copy.
func (p *Pod) AwaitExpiry(target string) {
	p.t.Helper()
	Until(p.t, target+" has expired", func() bool { s := p.Stored(target); return len(s) == 0 || s[0].FreshFor < 0 })
}

// AwaitBody asks until the target's body is want.
func (p *Pod) AwaitBody(target, want string) {
	p.t.Helper()
	Until(p.t, target+" is "+want, func() bool { return p.Get(target).Body == want })
}

// Gate is a barrier that handlers wait at. It opens at the latest when its test ends.
type Gate struct {
	// Opened is closed by Open.
	Opened <-chan struct{}
	Open   func()
}

// NewGate returns a closed gate.
func NewGate(t testing.TB) Gate {
	ctx, open := context.WithCancel(t.Context())
	return Gate{ctx.Done(), open}
}

// Pass waits until the gate is open.
func (g Gate) Pass() { <-g.Opened }

// Log is a writer that keeps text for a test to read.
type Log struct {
	mu   sync.Mutex
	text []byte
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }
