//go:build unix

package faults

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// outage is the size of the test in which Redis is away under a steady load.
func outage() (keys, perSecond int, length time.Duration) {
	if *full {
		return 2000, 1000, 30 * time.Second
	}
	return 200, 250, 4 * time.Second
}

// startTolerant starts four pods under StaleIfOffline, each with every key in its memory.
func startTolerant(t *testing.T, f rig.Framework, address string, keys int) *rig.Fleet {
	fleet := f.Start(t, rig.Config{Pods: 4, Connect: patient(address), Handler: echo,
		Options: middleware.Options{RedisTimeout: timeout(), OfflineTTL: defaults.OfflineTTL},
		Policy:  middleware.Policy{TTL: time.Hour, StaleIfOffline: time.Hour}})
	for _, pod := range fleet.Pods {
		for i := range keys {
			pod.Get(fmt.Sprint("/items/", i))
		}
	}
	return fleet
}

// load asks the pods for the keys in turn, at a steady rate, and returns how often it did.
func load(fleet *rig.Fleet, length time.Duration) (requests int) {
	keys, perSecond, _ := outage()
	var all sync.WaitGroup
	defer all.Wait()
	for began, gap := time.Now(), time.Second/time.Duration(perSecond); gap*time.Duration(requests) < length; requests++ {
		time.Sleep(time.Until(began.Add(gap * time.Duration(requests))))
		pod, path := fleet.Pods[requests%len(fleet.Pods)], fmt.Sprint("/items/", requests/len(fleet.Pods)%keys)
		all.Go(func() { pod.Get(path).OK(path) })
	}
	return requests
}

func TestOutageUnderStaleIfOfflineCostsNextToNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		keys, _, length := outage()
		proxy := proxyTo(t, rig.Redis.Addr)
		fleet := startTolerant(t, f, proxy.Addr, keys)
		before := fleet.Runs()
		proxy.Set(redistest.Cut)
		requests := load(fleet, length)
		for _, pod := range fleet.Pods {
			rig.Equal(t, "the pod is offline", pod.Stats().Offline, true)
		}
		proxy.Set(redistest.Forward)
		for _, pod := range fleet.Pods {
			pod.AwaitOnline()
		}
		readAll(t, keys, fleet.Pods...)
		costsAtMost(t, fmt.Sprint(requests, " requests without Redis"), fleet.Runs()-before, 0, requests/100)
	})
}

func TestLogLostUnderStaleIfOfflineCostsOneRunForAKey(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const keys = 100
		server := rig.OwnRedis(t, "")
		fleet := startTolerant(t, f, server.Addr, keys)
		before := fleet.Runs()
		server.Kill()
		for _, pod := range fleet.Pods {
			rig.Until(t, "the pod is offline", func() bool { return pod.Stats().Offline })
		}
		rig.Must(t, server.Restart())
		for _, pod := range fleet.Pods {
			pod.AwaitOnline()
		}
		rig.Until(t, "every copy has been replaced", func() bool {
			var stale int
			for i := range keys {
				path := fmt.Sprint("/items/", i)
				for _, pod := range fleet.Pods {
					if pod.Get(path).OK(path).Detail() != "memory" {
						stale++
					}
				}
			}
			return stale == 0
		})
		costs(t, "restarted empty under StaleIfOffline", fleet.Runs()-before, keys)
	})
}

func TestBrokenConnectionOpensTheBreakerWithoutATimeout(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server := rig.OwnRedis(t, "")
		proxy := proxyTo(t, server.Addr)
		lose := func(address string, fault func()) {
			var log rig.Log
			f.Start(t, rig.Config{
				Options: middleware.Options{RedisTimeout: 2 * time.Second, Logger: log.Logger()},
				Connect: func() redis.UniversalClient { // left to itself, it would pause for longer than a call is given
					return redis.NewClient(&redis.Options{Addr: address, MinRetryBackoff: time.Minute, MaxRetryBackoff: time.Minute, DialerRetryTimeout: 5 * time.Second})
				},
			})
			fault()
			rig.Until(t, "the breaker opens", func() bool { return strings.Contains(log.String(), "unreachable") })
			rig.Equal(t, "it took a timeout: "+log.String(), strings.Contains(log.String(), "RedisTimeout"), false)
		}
		lose(proxy.Addr, func() { proxy.Set(redistest.Cut) })
		lose(server.Addr, server.Kill)
	})
}

func TestSubscriptionThatCannotBeRedialledLeavesAWorkingPoolInUse(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server := rig.OwnRedis(t, "")
		var failing atomic.Bool
		var failures atomic.Int64
		pod := f.Start(t, rig.Config{Connect: func() redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
				if failing.Load() {
					failures.Add(1)
					return nil, &net.DNSError{Err: "no answer"}
				}
				return new(net.Dialer).DialContext(ctx, network, address)
			}})
		}}).Pods[0]
		failing.Store(true)
		rig.Must(t, pod.Client.ClientKillByFilter(t.Context(), "TYPE", "pubsub").Err())
		rig.Until(t, "it has dialled again and again", func() bool { return failures.Load() > 5 })
		pod.Get("/").Because("cold")
	})
}
