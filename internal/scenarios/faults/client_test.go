//go:build unix

package faults

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestUnfitClientsAreRefusedByName(t *testing.T) {
	t.Parallel()
	type byInterface struct{ redis.UniversalClient }
	type byPointer struct{ *redis.ClusterClient }
	address := rig.Redis.Addr
	addresses, caching := []string{address}, &redis.ClientSideCacheConfig{}
	for _, c := range []struct {
		name   string
		client redis.UniversalClient
	}{
		{"*redis.Ring", redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": address}})},
		{"RouteByLatency", redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses, RouteByLatency: true})},
		{"client-side", redis.NewClient(&redis.Options{Addr: address, ClientSideCacheConfig: caching})},
		{"client-side", redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses, ClientSideCacheConfig: caching})},
		{"ReadOnly", byPointer{redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses, ReadOnly: true})}},
		{"ReadOnly", &byInterface{byPointer{redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses, ReadOnly: true})}}},
	} {
		if _, err := middleware.New(c.client, middleware.Options{}); err == nil || !strings.Contains(err.Error(), c.name) {
			t.Errorf("%T with %s: got %v", c.client, c.name, err)
		}
		rig.Must(t, c.client.Close())
	}
	var none *redis.Client
	cache, err := middleware.New(none, middleware.Options{})
	rig.Must(t, err)
	rig.Equal(t, "a nil *redis.Client is a client", cache.Stats().HasRedis, false)
	rig.Must(t, cache.Close())

	fleet := mixed().Start(t, rig.Config{Pods: 2, Connect: func() redis.UniversalClient { return byInterface{rig.Redis.Client()} }})
	fleet.Pods[0].Get("/")
	fleet.Pods[1].Get("/").OK("run 1").Because("redis")
}

func TestHooksPrintNoBody(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const secret = "account 4711;"
		var printed rig.Log
		bodies := map[string]string{"/small": secret, "/large": strings.Repeat(secret, 80_000)}
		fleet := f.Start(t, rig.Config{Pods: 2,
			Connect: hook(func(cmd redis.Cmder, _ bool) { fmt.Fprintf(&printed, "%s %s\n", cmd, cmd.Args()) }).connect,
			Handler: func(w http.ResponseWriter, r *http.Request, _ int) { fmt.Fprint(w, bodies[r.URL.Path]) }})
		for path, body := range bodies {
			fleet.Pods[0].Get(path).OK(body)
			fleet.Pods[1].Get(path).OK(body).Because("redis")
		}
		rig.Equal(t, "the hook saw the entries' keys", strings.Contains(printed.String(), "}:lock"), true)
		rig.Equal(t, "the hook saw a body", strings.Contains(printed.String(), secret), false)
	})
}

func TestPanicsOfHooksAndObserversEndNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var broken atomic.Bool
		var log rig.Log
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: echo,
			Connect: hook(func(redis.Cmder, bool) {
				if broken.Load() {
					panic("the hook is broken")
				}
			}).connect,
			Options: middleware.Options{Logger: log.Logger(), Observe: func(_ context.Context, e middleware.Event) {
				if e.Kind == middleware.RedisErrorEvent {
					panic("so is the observer")
				}
			}}})
		pod := fleet.Pods[0]
		broken.Store(true)
		readAll(t, 20, pod)
		rig.Equal(t, "the purge fails", pod.Purge(t.Context(), "t") != nil, true)
		rig.Until(t, "both pods' breakers are open", func() bool { return pod.Stats().BreakerOpen && fleet.Pods[1].Stats().BreakerOpen })
		broken.Store(false)
		pod.AwaitOnline()
		fleet.Pods[1].AwaitOnline()
		pod.Get("/later")
		fleet.Pods[1].Get("/later").Because("redis")
		rig.Equal(t, "log lines about the panic", strings.Count(log.String(), "ended in a panic"), 2)
		costs(t, "a hook panics, with 21 cold keys", fleet.Runs(), 21)
	})
}

func TestBlockedCredentialsProviderHoldsNoRequest(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var blocked atomic.Bool
		gate, proxy := rig.NewGate(t), proxyTo(t, rig.Redis.Addr)
		defer gate.Open()
		fleet := f.Start(t, rig.Config{Handler: echo, Options: middleware.Options{RedisTimeout: timeout()}, Connect: func() redis.UniversalClient {
			// Connections last no time, so that every call needs credentials.
			return redis.NewClient(&redis.Options{Addr: proxy.Addr, ConnMaxLifetime: 1, CredentialsProvider: func() (user, password string) {
				if blocked.Load() {
					gate.Pass()
				}
				return "", ""
			}})
		}})
		blocked.Store(true)
		readAll(t, 1, fleet.Pods...)
		costs(t, "credentials blocked, with one cold key", fleet.Runs(), 1)
	})
}

func TestFewLargeValuesAreReadAtOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const keys, atOnce = 24, 4
		large, gate := strings.Repeat("x", 256<<10), rig.NewGate(t)
		defer gate.Open()
		fleet := f.Start(t, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			if r.URL.Path == "/small" {
				fmt.Fprint(w, "small")
			} else {
				fmt.Fprint(w, large)
			}
		}})
		fleet.Pods[0].Get("/small")
		for i := range keys {
			fleet.Pods[0].Get(fmt.Sprint("/items/", i))
		}
		var mu sync.Mutex
		sent := map[string]int{}
		count := func(command string, n int) int {
			mu.Lock()
			defer mu.Unlock()
			sent[command] += n
			return sent[command]
		}
		fleet.Connect = hook(func(cmd redis.Cmder, answered bool) {
			if !answered {
				count(cmd.Name(), 1)
			}
			if cmd.Name() == "get" {
				gate.Pass()
			}
		}).connect
		pod := fleet.Add()
		var calls rig.Calls
		for i := range keys {
			calls = append(calls, pod.Go(t.Context(), fmt.Sprint("/items/", i)))
		}
		rig.Until(t, "every large value waits or is being read", func() bool { return count("strlen", 0) == keys && count("get", 0) >= atOnce })
		pod.Go(t.Context(), "/small").Wait().Because("redis")
		rig.Equal(t, "large reads under way", count("get", 0), atOnce)
		gate.Open()
		calls.Want(200, large)
		costs(t, "many large reads", fleet.Runs()-keys-1, 0)
	})
}
