//go:build unix

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// narrow returns a Config.Connect that gives each pod 100 Mbit/s of its own.
func narrow(t *testing.T, address string, roundTrip time.Duration) func() redis.UniversalClient {
	return func() redis.UniversalClient {
		proxy := proxyTo(t, address)
		proxy.Shape(roundTrip*slack(), 100e6/int64(slack()))
		return redis.NewClient(&redis.Options{Addr: proxy.Addr})
	}
}

func TestRedisThatIsSlowToConnectIsUsed(t *testing.T) {
	for name, c := range map[string]struct {
		roundTrip, credentials time.Duration
		tls                    bool
	}{
		"90 ms away":              {roundTrip: 90 * time.Millisecond},
		"50 ms away with TLS":     {roundTrip: 50 * time.Millisecond, tls: true},
		"credentials take 300 ms": {credentials: 300 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				client, address, trust := startTLS(t, "")
				fleet := f.Start(t, rig.Config{Handler: echo, Connect: patient(client.Options().Addr)})
				readAll(t, 20, fleet.Pods...)
				if !c.tls {
					address, trust = client.Options().Addr, nil
				}
				proxy := proxyTo(t, address)
				proxy.Shape(c.roundTrip*slack(), 0)
				fleet.Options.RedisTimeout, fleet.Connect = timeout(), func() redis.UniversalClient {
					return redis.NewClient(&redis.Options{Addr: proxy.Addr, TLSConfig: trust, CredentialsProvider: func() (user, password string) {
						time.Sleep(c.credentials * slack())
						return "", ""
					}})
				}
				began := time.Now()
				far := fleet.Add()
				t.Logf("%s: Redis in use after %v", name, time.Since(began).Round(time.Millisecond))
				readAll(t, 20, far)
				costs(t, name, fleet.Runs()-20, 0)
			})
		})
	}
}

func TestRedisBeyondTheTimeoutIsReported(t *testing.T) {
	t.Parallel()
	var log rig.Log
	proxy := proxyTo(t, rig.Redis.Addr)
	proxy.Shape(60*time.Millisecond, 0)
	fleet := mixed().Start(t, rig.Config{Offline: true, Connect: patient(proxy.Addr),
		Options: middleware.Options{RedisTimeout: 20 * time.Millisecond, Logger: log.Logger()}})
	rig.Until(t, "the log names the mend", func() bool { return strings.Contains(log.String(), "raise RedisTimeout") })
	fleet.Pods[0].Get("/").OK("run 1").Because("redis-error")
}

func TestLatencySpikeCostsOnlyTheCallsThatItCaught(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		server := rig.OwnRedis(t, "")
		fleet := f.Start(t, rig.Config{Connect: patient(server.Addr), Handler: echo,
			Options: middleware.Options{MemoryBytes: -1, RedisTimeout: 2 * timeout(), Logger: log.Logger()}})
		pod := fleet.Pods[0]
		readAll(t, 20, pod)
		server.Signal(syscall.SIGSTOP)
		readAll(t, 1, pod)
		server.Signal(syscall.SIGCONT)
		readAll(t, 20, pod)
		rig.Equal(t, "the log", log.String(), "")
		costs(t, "latency spike that catches one call", fleet.Runs()-20, 1)
	})
}

func TestLargeValueOnANarrowLinkRunsOnceAndOpensNoBreaker(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		large := strings.Repeat("x", 8<<20)
		server := rig.OwnRedis(t, "")
		fleet := f.Start(t, rig.Config{Pods: 4, Connect: narrow(t, server.Addr, time.Millisecond),
			// The lease is shorter than the upload.
			Options: middleware.Options{RedisTimeout: timeout(), LockTTL: 2 * timeout(), Logger: log.Logger()},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				if r.URL.Path == "/large" {
					fmt.Fprint(w, large)
				} else {
					echo(w, r, run)
				}
			}})
		readAll(t, 20, fleet.Pods[0])
		began := time.Now()
		herd := fleet.Herd(4, "/large")
		client := admin(t, server)
		rig.Until(t, "the waiters are reading", func() bool { return rig.CommandCalls(client, "strlen") >= 3 || fleet.Runs() > 21 })
		small := time.Now()
		readAll(t, 20, fleet.Pods...)
		tookSmall := time.Since(small)
		herd.Want(200, large)
		t.Logf("8 MiB: slowest request %v, 80 small ones meanwhile %v", time.Since(began).Round(time.Millisecond), tookSmall.Round(time.Millisecond))
		rig.Equal(t, "the log", log.String(), "")
		costs(t, "8 MiB at 100 Mbit/s", fleet.Runs()-20, 1)
	})
}

// fillLog appends purges that name nothing, as fast as Redis can.
const fillLog = `
local epoch, seq = unpack(redis.call('HMGET', KEYS[1], 'epoch', 'seq'))
for n = seq + 1, seq + ARGV[1] do
  redis.call('XADD', KEYS[2], n, 'r', string.format('%s %d 1798891200000000 0123456789ABCDEF - 0%07d', epoch, n, n))
end
return redis.call('HSET', KEYS[1], 'seq', seq + ARGV[1])`

func TestNewPodUsesRedisBeforeItHasReadALongLog(t *testing.T) {
	t.Parallel()
	server := rig.OwnRedis(t, "")
	client := admin(t, server)
	fleet := mixed().Start(t, rig.Config{Connect: patient(server.Addr), Handler: echo, Policy: middleware.Policy{TTL: time.Hour}})
	fleet.Pods[0].Get("/old")
	fleet.Pods[0].Get("/purged")
	rig.Must(t, fleet.Pods[0].Purge(t.Context(), "/purged"))
	fleet.Stop()
	log := fleet.Options.Namespace + ":{log}"
	do(t, client, "eval", fillLog, 2, log, log+":records", 99_000)
	readAll(t, 20, fleet.Add())
	fleet.Stop()

	do(t, client, "config", "resetstat")
	fleet.Connect, fleet.Options.RedisTimeout = narrow(t, server.Addr, 5*time.Millisecond), timeout()
	began := time.Now()
	pod := fleet.Add()
	online, pages := time.Since(began), rig.CommandCalls(client, "xrange")
	readAll(t, 20, pod)
	rig.Until(t, "the oldest entry is vouched for", func() bool { return len(pod.Stored("/old")) > 0 })
	t.Logf("long log: Redis in use after %v, the oldest entries after %v", online.Round(time.Millisecond), time.Since(began).Round(time.Millisecond))
	rig.Equal(t, "the pod was online before it had read half the log", pages < rig.CommandCalls(client, "xrange")/2, true)
	pod.Get("/old").OK("/old")
	costs(t, "new pod after 99,000 purges", fleet.Runs()-22, 0)
	pod.Get("/purged").OK("/purged").Because("purged")
}
