//go:build unix

package faults

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

var full = flag.Bool("full", false, "use the figures of docs/failures.md, which need a quiet machine")

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests mostly wait; the command line still overrides it
	rig.Main(m)
}

// defaults are corral's own, which the rig would otherwise lengthen.
var defaults = middleware.Options{RedisTimeout: 250 * time.Millisecond, LockTTL: 2 * time.Second, OfflineTTL: 2 * time.Second}

// slack stretches timeouts and the network alike, so that a busy machine is no fault of its own.
func slack() time.Duration {
	if *full {
		return 1
	}
	return 3
}

func timeout() time.Duration { return slack() * defaults.RedisTimeout }

// costs fails the test if a fault has caused more runs than it must.
func costs(t *testing.T, fault string, runs, least int) {
	t.Helper()
	costsAtMost(t, fault, runs, least, least)
}

func costsAtMost(t *testing.T, fault string, runs, least, most int) {
	t.Helper()
	t.Logf("%s: %d runs, of %d required", fault, runs, least)
	if runs > most {
		t.Errorf("%s: %d runs, want at most %d", fault, runs, most)
	}
}

// mixed puts a fleet's pods on net/http and on gin in turn.
func mixed() rig.Framework {
	var pods int
	return rig.Framework{Mount: func(c *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
		pods++
		return rig.Frameworks[pods%2].Mount(c, p, h)
	}}
}

// echo answers with the path, and tags the response with it.
func echo(w http.ResponseWriter, r *http.Request, _ int) {
	middleware.Tag(w, r.URL.Path)
	fmt.Fprint(w, r.URL.Path)
}

// readAll asks all the pods at once for each of some keys, whose handler is echo.
func readAll(t *testing.T, keys int, pods ...*rig.Pod) {
	t.Helper()
	var calls rig.Calls
	for i := range keys {
		path := fmt.Sprint("/items/", i)
		for _, pod := range pods {
			calls = append(calls, rig.Go(t, func() rig.Reply { return pod.Get(path).OK(path) }))
		}
	}
	calls.Wait()
}

// patient connects with no timeouts, so that only corral's own can end a call.
func patient(address string) func() redis.UniversalClient {
	return func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: address, ReadTimeout: -1, WriteTimeout: -1})
	}
}

func proxyTo(t *testing.T, address string) *redistest.Proxy {
	proxy, err := redistest.NewProxy(address)
	rig.Must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// admin returns a client for the test's own commands.
func admin(t *testing.T, server *redistest.Server) *redis.Client {
	client := server.Client()
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func do(t *testing.T, client *redis.Client, args ...any) {
	t.Helper()
	rig.Must(t, client.Do(t.Context(), args...).Err())
}

// within returns a context that ends with the rig's patience.
func within(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

// saysOnce fails the test unless the pod has one problem and its log one line, both with the words.
func saysOnce(t *testing.T, pod *rig.Pod, log *rig.Log, words string) {
	t.Helper()
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, words) {
		t.Errorf("want one line with %q, got:\n%s", words, text)
	}
	if problems := pod.Stats().RedisProblems; len(problems) != 1 || !strings.Contains(problems[0], words) {
		t.Errorf("want one problem with %q, got %q", words, problems)
	}
}

// hook is a go-redis hook that shows each command to a function, before it is sent and after its reply.
type hook func(cmd redis.Cmder, answered bool)

func (h hook) connect() redis.UniversalClient {
	client := rig.Redis.Client()
	client.AddHook(h)
	return client
}

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		h(cmd, false)
		defer h(cmd, true)
		return next(ctx, cmd)
	}
}

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			h(cmd, false)
			defer h(cmd, true)
		}
		return next(ctx, cmds)
	}
}
