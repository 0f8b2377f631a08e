//go:build unix

package faults

import (
	"fmt"
	"net/http"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestKilledOrPausedHolderIsReplacedByExactlyOne(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "paused": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				gate := rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Pods: 4, Options: middleware.Options{LockTTL: defaults.LockTTL},
					Handler: func(w http.ResponseWriter, r *http.Request, run int) {
						if run == 1 {
							gate.Pass()
						}
						rig.Numbered(w, r, run)
					}})
				holder := fleet.Spawn(0)
				own := rig.Go(t, func() rig.Reply { return rig.Fetch(t, holder.URL) })
				fleet.AwaitRuns(1)
				herd := fleet.Herd(20, "/")
				fleet.AwaitWaiting(20)
				rig.Must(t, holder.Signal(signal))
				began := time.Now()
				herd.Want(200, "run 2")
				t.Logf("holder %s: replaced after %v", name, time.Since(began).Round(time.Millisecond))
				costs(t, "holder "+name, fleet.Runs()-1, 1)
				if gate.Open(); signal == syscall.SIGSTOP {
					rig.Must(t, holder.Signal(syscall.SIGCONT))
					own.Wait().OK("run 1")
					rig.Fetch(t, holder.URL).OK("run 2") // its late write was refused
					fleet.Add().Get("/").OK("run 2")
				}
			})
		})
	}
}

func TestClocksThatDifferByMinutes(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Policy: middleware.Policy{TTL: 2 * time.Minute}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			w.Header()["Date"] = nil // this origin stands for code in the child
			rig.Numbered(w, r, run)
		}})
		children := []*rig.Child{fleet.Spawn(7 * time.Minute), fleet.Spawn(-7 * time.Minute)}
		for i, writer := range children {
			path, body := "/items/"+strconv.Itoa(i), "run "+strconv.Itoa(i+1)
			rig.Fetch(t, writer.URL+path).OK(body)
			age, err := strconv.Atoi(rig.Fetch(t, children[1-i].URL+path).OK(body).Because("redis").Header.Get("Age"))
			left := fleet.Pods[0].Stored(path)[0].FreshFor
			if err != nil || age > 60 || left < time.Minute || left > 2*time.Minute {
				t.Errorf("the entry is %d s old and fresh for %v (%v)", age, left, err)
			}
		}
		costs(t, "clocks apart", fleet.Runs()-2, 0)
		rig.Must(t, fleet.Pods[0].PurgeAll(t.Context()))
		for _, child := range children {
			rig.Fetch(t, child.URL+"/items/0").OK("run 3")
		}
	})
}

func TestPausedPodWaitsForOneHeartbeatAndRunsNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const keys = 150
		fleet := f.Start(t, rig.Config{Handler: echo, Policy: middleware.Policy{TTL: time.Hour},
			Options: middleware.Options{RedisTimeout: timeout(), OfflineTTL: defaults.OfflineTTL}})
		readAll(t, keys, fleet.Pods...)
		paused := fleet.Spawn(0)
		var calls rig.Calls
		ask := func() {
			for i := range keys {
				path := fmt.Sprint("/items/", i)
				calls = append(calls, rig.Go(t, func() rig.Reply { return rig.Fetch(t, paused.URL+path).OK(path) }))
			}
		}
		ask()
		calls[0].Wait() // so the pause catches others in their calls to Redis
		rig.Must(t, paused.Signal(syscall.SIGSTOP))
		ask()
		rig.Must(t, fleet.Pods[0].Purge(within(t), "other")) // returns when the pod's trust has run out
		rig.Must(t, paused.Signal(syscall.SIGCONT))
		calls[1:].Wait()
		costs(t, "pod paused", fleet.Runs()-keys, 0)
	})
}
