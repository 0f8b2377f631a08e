package scenarios

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

const largeBody = 1 << 20

var (
	piece       = bytes.Repeat([]byte("0123456789abcdef"), 2<<10)
	largeLength = []string{"Content-Length", fmt.Sprint(largeBody)}
)

// writesLarge is a handler that sets header fields and writes largeBody bytes, in pieces.
func writesLarge(header ...string) rig.Handler { return pausing(func() {}, header...) }

// pausing is writesLarge with a pause in the middle.
func pausing(pause func(), header ...string) rig.Handler {
	return func(w http.ResponseWriter, _ *http.Request, _ int) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		for sent := 0; sent < largeBody; sent += len(piece) {
			if sent == largeBody/2 {
				pause()
			}
			w.Write(piece)
		}
	}
}

// downloader is a client that counts its bytes and keeps none. It reads once its gate is open.
type downloader struct {
	rig.Discard
	rig.Call
	gate rig.Gate
	// offered opens at the first write.
	offered  rig.Gate
	received atomic.Int64
	broken   atomic.Bool
}

func (d *downloader) Write(p []byte) (int, error) {
	d.offered.Open()
	d.gate.Pass()
	d.received.Add(int64(len(p)))
	return len(p), nil
}

func (*downloader) Flush() {}

// SetWriteDeadline breaks the connection if the deadline has passed, as a server's does.
func (d *downloader) SetWriteDeadline(deadline time.Time) error {
	d.broken.Store(!deadline.IsZero() && deadline.Before(time.Now()))
	return nil
}

func download(t *testing.T, pod *rig.Pod, gate rig.Gate, target string, header ...string) *downloader {
	d := &downloader{Discard: rig.Discard{}, gate: gate, offered: rig.NewGate(t)}
	d.Call = rig.Go(t, func() rig.Reply {
		return rig.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { pod.Handler.ServeHTTP(d, r) }), rig.NewRequest("GET", target, "", header...))
	})
	return d
}

// eagerly is a download by a client that reads all that it is sent.
func eagerly(t *testing.T, pod *rig.Pod, header ...string) *downloader {
	gate := rig.NewGate(t)
	gate.Open()
	return download(t, pod, gate, "/", header...)
}

func (d *downloader) wantWhole(t *testing.T) {
	t.Helper()
	rig.Equal(t, "panic", d.Wait().Panic, nil)
	rig.Equal(t, "the connection is broken", d.broken.Load(), false)
	rig.Equal(t, "bytes received", d.received.Load(), largeBody)
}

func threeSeconds() { time.Sleep(3 * time.Second) }

func TestSlowLargeBodyReachesItsClientAsItIsWrittenAndIsStored(t *testing.T) {
	eachCase(t, map[string][]string{"with a length": largeLength, "without": nil}, func(t *testing.T, f rig.Framework, header []string) {
		gate, whole := rig.NewGate(t), strings.Repeat(string(piece), largeBody/len(piece))
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: pausing(gate.Pass, header...)})
		response, err := rig.Open(patient(t), fleet.Pods[0].URL())
		rig.Must(t, err)
		defer response.Body.Close()
		start := make([]byte, largeBody/4)
		_, err = io.ReadFull(response.Body, start)
		rig.Must(t, err)
		gate.Open()
		rest, err := io.ReadAll(response.Body)
		rig.Must(t, err)
		rig.Equal(t, "the body is whole", string(start)+string(rest) == whole, true)
		fleet.Pods[1].Get("/").OK(whole)
		fleet.WantRuns(1)
	})
}

func TestSlowLargeBodyIsHeldWhileAnOldCopyCouldStandIn(t *testing.T) {
	fails := pausing(func() { threeSeconds(); panic("boom") }, largeLength...)
	inBubble(t, rig.Config{Policy: policy{Public: true, StaleIfError: time.Hour}, Handler: rig.First(1, rig.Numbered, fails)}, func(_ *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		pod.Get("/")
		time.Sleep(2 * time.Minute)
		fleet.Herd(3, "/").Want(200, "run 1")
	})
}

func TestWaitersFollowASlowLargeBodyOnlyWhereThatIsSafe(t *testing.T) {
	type following struct {
		policy          policy
		response, asker []string
		follows         bool
		runs            int
	}
	public := policy{Public: true}
	eachCaseInBubble(t, map[string]following{
		"Public":          {policy: public, response: largeLength, follows: true, runs: 1},
		"Partition":       {policy: policy{Partition: oneTenant}, response: largeLength, follows: true, runs: 1},
		"default":         {response: largeLength, runs: 1},
		"no length":       {policy: public, runs: 1},
		"private":         {policy: public, response: append([]string{"Cache-Control", "private"}, largeLength...), runs: 2},
		"a cookie":        {policy: public, response: append([]string{"Set-Cookie", "a=b"}, largeLength...), runs: 2},
		"another variant": {policy: public, response: append([]string{"Vary", "Accept-Language"}, largeLength...), asker: []string{"Accept-Language", "de"}, runs: 2},
	}, func(t *testing.T, f rig.Framework, c following) {
		fleet, pod := alone(t, f, rig.Config{Policy: c.policy, Handler: rig.First(1, pausing(threeSeconds, c.response...), taking(5*time.Second, writesLarge()))})
		leader := eagerly(t, pod)
		synctest.Wait()
		waiter := eagerly(t, pod, c.asker...)
		time.Sleep(time.Second)
		rig.Equal(t, "the leader's bytes after a second", leader.received.Load(), largeBody/2)
		rig.Equal(t, "the waiter has bytes after a second", waiter.received.Load() > 0, c.follows)
		leader.wantWhole(t)
		waiter.wantWhole(t)
		fleet.WantRuns(c.runs)
	})
}

func TestLatecomerFollowsASlowLargeBodyFromItsStart(t *testing.T) {
	inBubble(t, rig.Config{Policy: policy{Public: true}, Handler: pausing(threeSeconds, largeLength...)}, func(t *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		stalled := rig.NewGate(t)
		leader := download(t, pod, stalled, "/")
		time.Sleep(time.Second)
		late := eagerly(t, pod)
		time.Sleep(time.Second)
		rig.Equal(t, "bytes while the handler pauses", late.received.Load(), largeBody/2)
		late.wantWhole(t)
		stalled.Open()
		leader.wantWhole(t)
		fleet.WantRuns(1)
	})
}

func TestRequestAfterAPurgeDoesNotFollowTheRunBeforeIt(t *testing.T) {
	tagsLate := func(w http.ResponseWriter, r *http.Request, run int) {
		pausing(threeSeconds, largeLength...)(w, r, run)
		rig.Tagged(text(""))(w, r, run)
	}
	eachCaseInBubble(t, purgesOfRoot, func(t *testing.T, f rig.Framework, purge purgeFunc) {
		_, pod := alone(t, f, rig.Config{Policy: policy{Public: true}, Handler: rig.First(1, tagsLate, text("new"))})
		leader := eagerly(t, pod)
		time.Sleep(time.Second)
		rig.Must(t, purge(t.Context(), pod))
		pod.Get("/").OK("new")
		leader.wantWhole(t)
	})
}

func TestFollowersOfARunThatFailsLoseTheirConnections(t *testing.T) {
	eachCaseInBubble(t, map[string]rig.Handler{"a panic": panics, "a short body": text(""), "an error": sendsError}, func(t *testing.T, f rig.Framework, fail rig.Handler) {
		_, pod := alone(t, f, rig.Config{Policy: policy{Public: true}, Handler: rig.First(1, func(w http.ResponseWriter, r *http.Request, run int) {
			w.Header().Set("Content-Length", fmt.Sprint(largeBody))
			w.Write(bytes.Repeat(piece, 4))
			threeSeconds()
			fail(w, r, run)
		}, text("whole"))})
		leader := eagerly(t, pod)
		synctest.Wait()
		follower := eagerly(t, pod)
		rig.Equal(t, "the follower's connection is broken", follower.Wait().Panic != nil || follower.broken.Load(), true)
		leader.Wait()
		pod.Get("/").OK("whole")
		rig.Equal(t, "bytes in flight", pod.Stats().InFlightBytes, 0)
	})
}

// stall starts n downloads, one after another, by clients that do not read, and checks what they cost.
func stall(t *testing.T, pod *rig.Pod, n int) (reasons map[string]int) {
	t.Helper()
	const forEachRequest = 96 << 10 // a body's uncounted start, and the request itself
	gate, limit, base := rig.NewGate(t), pod.Stats().MemoryLimit, heap()
	clients := make([]*downloader, n)
	for i := range clients {
		clients[i] = download(t, pod, gate, fmt.Sprint("/items/", i))
		rig.Receive(t, "the client to stall", clients[i].offered.Opened)
	}
	if grown := heap() - base; grown > 2*limit+int64(n)*forEachRequest {
		t.Errorf("%d stalled clients hold %d MiB, with MemoryBytes at %d MiB", n, grown>>20, limit>>20)
	}
	if inFlight := pod.Stats().InFlightBytes; inFlight <= 0 || inFlight > limit {
		t.Errorf("%d bytes are in flight, with MemoryBytes at %d", inFlight, limit)
	}
	gate.Open()
	reasons = map[string]int{}
	for _, client := range clients {
		client.wantWhole(t)
		reasons[rig.Reply{Header: client.Header()}.Detail()]++
	}
	rig.Equal(t, "bytes in flight at the end", pod.Stats().InFlightBytes, 0)
	return reasons
}

// The tests that measure the heap do not run in parallel.

func TestStalledClientsOnMissesHoldBoundedMemory(t *testing.T) {
	for _, f := range rig.Frameworks {
		for _, header := range [][]string{largeLength, nil} {
			t.Run(fmt.Sprint(f.Name, header), func(t *testing.T) {
				_, pod := alone(t, f, rig.Config{Options: options{MemoryBytes: 8 * largeBody}, Handler: writesLarge(header...)})
				if reasons := stall(t, pod, 500); reasons["memory-full"] < 450 {
					t.Errorf("the reasons are %v", reasons)
				}
				pod.Get("/afterwards").Because("cold")
			})
		}
	}
}

func TestStalledClientsOnRedisHitsHoldBoundedMemory(t *testing.T) {
	for _, f := range rig.Frameworks {
		t.Run(f.Name, func(t *testing.T) {
			fleet := f.Start(t, rig.Config{Pods: 2, Options: options{MemoryBytes: 4 * largeBody}, Handler: writesLarge(largeLength...)})
			for i := range 40 {
				fleet.Pods[0].Get(fmt.Sprint("/items/", i))
			}
			stall(t, fleet.Pods[1], 40)
			loseRedisData(t, fleet.Options.Namespace)
		})
	}
}

func TestBodyLargerThanTheBudgetIsStillCachedWhenItIsAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Options: options{MemoryBytes: largeBody / 2}, Handler: writesLarge(largeLength...)})
		for _, pod := range fleet.Pods {
			eagerly(t, pod).wantWhole(t)
		}
		fleet.WantRuns(1)
	})
}

func TestSmallPagesAreCachedWhileTheBudgetIsSpent(t *testing.T) {
	c := rig.Config{Options: options{MemoryBytes: 2 * largeBody}, Handler: rig.First(8, writesLarge(), rig.Numbered)}
	inBubble(t, c, func(t *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		gate := rig.NewGate(t)
		defer gate.Open()
		for i := range 8 {
			download(t, pod, gate, fmt.Sprint("/items/", i))
			synctest.Wait()
		}
		pod.Get("/").OK("run 9")
		pod.Get("/").OK("run 9")
	})
}
