package scenarios

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
)

var errUnreachable = errors.New("no route to Redis")

// refusingHook fails every command at once, so that a client waits on nothing outside a bubble.
type refusingHook struct{}

func (refusingHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (refusingHook) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(_ context.Context, cmd redis.Cmder) error { cmd.SetErr(errUnreachable); return errUnreachable }
}

func (refusingHook) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			cmd.SetErr(errUnreachable)
		}
		return errUnreachable
	}
}

func unreachableRedis() redis.UniversalClient {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: func(context.Context, string, string) (net.Conn, error) { return nil, errUnreachable }})
	client.AddHook(refusingHook{})
	return client
}

func TestOutageMakesNoRequestSlowerThanItsHandler(t *testing.T) {
	eachCaseInBubble(t, map[string]time.Duration{"strict": 0, "StaleIfOffline": time.Hour}, func(t *testing.T, f rig.Framework, window time.Duration) {
		const work, redisTimeout = 5 * time.Second, 250 * time.Millisecond
		fleet := f.Start(t, rig.Config{
			Connect: unreachableRedis, Offline: true, Handler: taking(work, text("page")),
			Options: options{OfflineTTL: 2 * time.Second, RedisTimeout: redisTimeout}, Policy: policy{StaleIfOffline: window},
		})
		var all sync.WaitGroup
		for range 200 {
			all.Go(func() {
				began := time.Now()
				if fleet.Pods[0].Get("/").OK("page"); time.Since(began) > work+redisTimeout {
					t.Errorf("a request took %v of fake time", time.Since(began))
				}
			})
			time.Sleep(100 * time.Millisecond)
		}
		all.Wait()
		if fleet.Runs() > 11 { // a run can answer those who came within OfflineTTL of its start
			t.Errorf("%d runs in 20 s", fleet.Runs())
		}
		fleet.Stop()
		synctest.Wait()
	})
}

// pathAndRun answers with its path and its run.
func pathAndRun(w http.ResponseWriter, r *http.Request, run int) { fmt.Fprint(w, r.URL.Path, " ", run) }

// startCuttable starts pods that soon notice when Redis is away.
func startCuttable(t *testing.T, f rig.Framework, pods int, p policy) *rig.Fleet {
	return f.Start(t, rig.Config{Pods: pods, Proxied: true, Options: options{OfflineTTL: time.Second}, Policy: p, Handler: pathAndRun})
}

func cutOff(t *testing.T, pod *rig.Pod) {
	t.Helper()
	pod.Proxy.Set(redistest.Cut)
	rig.Until(t, "the pod is offline", func() bool { return pod.Stats().Offline })
}

func reconnect(pod *rig.Pod) {
	pod.Proxy.Set(redistest.Forward)
	pod.AwaitOnline()
}

// loseRedisData deletes the keys that begin so, such as a namespace's.
func loseRedisData(t *testing.T, prefix string) {
	t.Helper()
	client := rig.Redis.Client()
	defer func() { _ = client.Close() }()
	keys, err := client.Keys(t.Context(), prefix+"*").Result()
	rig.Must(t, err)
	rig.Must(t, client.Del(t.Context(), keys...).Err())
}

func TestCopiesOutlastAnOutageUnderStaleIfOffline(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := startCuttable(t, f, 1, policy{TTL: time.Hour, StaleIfOffline: time.Hour})
		pod := fleet.Pods[0]
		pod.Get("/before").OK("/before 1")
		cutOff(t, pod)
		pod.Get("/during").OK("/during 2")
		rig.Until(t, "the copies are older than OfflineTTL", func() bool {
			age := pod.Get("/during").Header.Get("Age")
			return age != "0" && age != "1" || fleet.Runs() > 2
		})
		pod.Get("/before").OK("/before 1").Because("stale-if-offline")
		pod.Get("/during").OK("/during 2").Because("stale-if-offline")
		reconnect(pod)
		rig.Until(t, "the copy is a plain hit again", func() bool { return pod.Get("/before").Detail() == "memory" })
		fleet.WantRuns(2)
	})
}

func TestCopyIsNotServedOfflinePastItsLimits(t *testing.T) {
	eachCase(t, map[string]policy{
		"without StaleIfOffline": {TTL: time.Hour, StaleIfError: time.Hour, StaleWhileRevalidate: time.Hour},
		"past StaleIfOffline":    {TTL: time.Hour, StaleIfOffline: 2 * time.Second},
		"past its lifetime":      {TTL: 2 * time.Second, StaleIfOffline: time.Hour},
		"until it is refreshed":  {TTL: 2 * time.Second, StaleIfOffline: time.Hour, StaleWhileRevalidate: time.Hour},
	}, func(t *testing.T, f rig.Framework, p policy) {
		pod := startCuttable(t, f, 1, p).Pods[0]
		pod.Get("/").OK("/ 1")
		cutOff(t, pod)
		rig.Until(t, "the copy is replaced", func() bool { return pod.Get("/").Body != "/ 1" })
	})
}

func TestPurgesStillCountUnderStaleIfOffline(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := startCuttable(t, f, 2, policy{TTL: time.Hour, StaleIfOffline: time.Hour})
		cut, connected := fleet.Pods[0], fleet.Pods[1]
		cut.Get("/own").OK("/own 1")
		cut.Get("/other").OK("/other 2")
		cutOff(t, cut)
		rig.Equal(t, "the cut-off pod's purge fails", cut.PurgePath(t.Context(), "/own") != nil, true)
		cut.Get("/own").OK("/own 3")
		rig.Must(t, connected.PurgePath(t.Context(), "/other"))
		cut.Get("/other").OK("/other 2")
		reconnect(cut)
		cut.Get("/other").OK("/other 4")
	})
}

func TestCopiesAreRefreshedAtABoundedPaceAfterTheLogIsLost(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const keys, perSecond, burst = 60, 50, 10
		fleet := startCuttable(t, f, 1, policy{TTL: time.Hour, StaleIfOffline: time.Hour})
		pod := fleet.Pods[0]
		old := func() (n int) {
			for i := range keys {
				if path := fmt.Sprint("/items/", i); pod.Get(path).Body == fmt.Sprint(path, " ", i+1) {
					n++
				}
			}
			return n
		}
		rig.Equal(t, "copies", old(), keys)
		cutOff(t, pod)
		loseRedisData(t, fleet.Options.Namespace)
		began := time.Now()
		reconnect(pod)
		rig.Until(t, "every copy is refreshed", func() bool {
			left := old()
			// A busy machine can only raise this bound.
			if runs := fleet.Runs() - keys; float64(runs) > burst+perSecond*time.Since(began).Seconds() {
				t.Fatalf("%d runs in %v", runs, time.Since(began))
			}
			return left == 0
		})
	})
}

func TestPurgeAfterALostLogRemovesACopyThatWasKept(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := startCuttable(t, f, 2, policy{TTL: time.Hour, StaleIfOffline: time.Hour})
		pod := fleet.Pods[0]
		pod.Get("/").OK("/ 1")
		cutOff(t, pod)
		loseRedisData(t, fleet.Options.Namespace)
		reconnect(pod)
		rig.Must(t, fleet.Pods[1].PurgePath(t.Context(), "/"))
		pod.AwaitOnline()
		pod.Get("/").OK("/ 2")
	})
}

func TestEntriesThatOutliveTheirLogServeAsStaleUnderStaleIfOffline(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, window := range []time.Duration{time.Hour, 0} {
			fleet := startCuttable(t, f, 2, policy{TTL: time.Hour, StaleIfOffline: window})
			filler, reader := fleet.Pods[0], fleet.Pods[1]
			rig.Must(t, filler.PurgePath(t.Context(), "/kept"))
			for _, path := range []string{"/kept", "/purged-before", "/purged-during", "/purged-after"} {
				filler.Get(path)
			}
			rig.Must(t, filler.PurgePath(t.Context(), "/purged-before"))
			cutOff(t, filler)
			cutOff(t, reader)
			rig.Equal(t, "a purge without Redis fails", reader.PurgePath(t.Context(), "/purged-during") != nil, true)
			loseRedisData(t, fleet.Options.Namespace+":{log}")
			reconnect(reader)
			reconnect(filler)
			rig.Must(t, filler.PurgePath(t.Context(), "/purged-after"))
			reader.Get("/purged-before").OK("/purged-before 5")
			reader.Get("/purged-during").OK("/purged-during 6")
			reader.Get("/purged-after").OK("/purged-after 7")
			if window > 0 {
				reader.Get("/kept").OK("/kept 1").Because("stale-if-offline")
				reader.AwaitBody("/kept", "/kept 8")
			} else {
				reader.Get("/kept").OK("/kept 8").Because("older-than-purge-log")
			}
		}
	})
}

// busyError is a reply, so it opens no breaker.
type busyError struct{}

func (busyError) Error() string { return "BUSY running a script" }

func (busyError) RedisError() {}

// busyHook fails the reads of entries, and counts them.
type busyHook struct {
	refusingHook
	reads *atomic.Int64
}

func (h busyHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return h.ProcessPipelineHook(func(context.Context, []redis.Cmder) error { return next(ctx, cmd) })(ctx, []redis.Cmder{cmd})
	}
}

func (h busyHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			if cmd.Name() == "getrange" {
				h.reads.Add(1)
				cmd.SetErr(busyError{})
				err = busyError{}
			}
		}
		return err
	}
}

func TestPageWhoseCallHasFailedLosesNoSecondOneForItsValues(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var reads atomic.Int64
		fleet := f.Start(t, rig.Config{Connect: func() redis.UniversalClient {
			client := rig.Redis.Client()
			client.AddHook(busyHook{reads: &reads})
			return client
		}})
		showPages(f, fleet, newStock(t, fleet, "n", forAnHour, numberedLoad).page)
		fleet.Pods[0].Get("/").OK("v1").Because("redis-error")
		rig.Equal(t, "reads", reads.Load(), 1)
	})
}

func TestLostLogsEntryDoesNotReplaceANewerCopy(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{
			Proxied: true, Options: options{OfflineTTL: time.Second}, Policy: policy{StaleWhileRevalidate: time.Hour, StaleIfOffline: time.Hour},
			Handler: rig.First(1, rig.With(200, "Cache-Control", "max-age=2"), rig.Held(gate, 3, rig.Numbered)),
		})
		pod := fleet.Pods[0]
		pod.Get("/").OK("run 1")
		cutOff(t, pod)
		pod.AwaitBody("/", "run 2")
		loseRedisData(t, fleet.Options.Namespace+":{log}")
		reconnect(pod)
		rig.Until(t, "a refresh has read Redis", func() bool { pod.Get("/").OK("run 2"); return fleet.Runs() == 3 })
		pod.Get("/").OK("run 2")
		gate.Open()
	})
}

func TestLongRunThatBeganInAnOutageUsesRedisAgainForItsValues(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const timeout = time.Second
		fleet := f.Start(t, rig.Config{Pods: 2, Proxied: true, Options: options{OfflineTTL: time.Second, RedisTimeout: timeout}})
		s, began, gate := newStock(t, fleet, "n", forAnHour, numberedLoad), rig.NewGate(t), rig.NewGate(t)
		showPages(f, fleet, func(r *http.Request, pod int) string {
			began.Open()
			gate.Pass()
			return s.page(r, pod)
		})
		s.want(1, 1, "v1")
		cutOff(t, fleet.Pods[0])
		call := fleet.Pods[0].Go(t.Context(), "/")
		began.Pass()
		time.Sleep(2 * timeout) // it is the passing of this time that is needed
		reconnect(fleet.Pods[0])
		gate.Open()
		call.Wait().OK("v1")
	})
}
