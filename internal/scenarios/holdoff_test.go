package scenarios

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

type purgeFunc = func(context.Context, *rig.Pod) error

// purgesOfRoot are the ways to purge "/", which has the tag "t".
var purgesOfRoot = map[string]purgeFunc{
	"Purge":     func(ctx context.Context, pod *rig.Pod) error { return pod.Purge(ctx, "t") },
	"Expire":    func(ctx context.Context, pod *rig.Pod) error { return pod.Expire(ctx, "t") },
	"PurgePath": func(ctx context.Context, pod *rig.Pod) error { return pod.PurgePath(ctx, "/") },
	"PurgeAll":  func(ctx context.Context, pod *rig.Pod) error { return pod.PurgeAll(ctx) },
	"a write":   func(_ context.Context, pod *rig.Pod) error { return pod.Do("PUT", "/", "").Err },
}

func TestRowReadBeforeALateCommitLastsOnlyForTheHoldOff(t *testing.T) {
	eachCaseInBubble(t, purgesOfRoot, func(t *testing.T, f rig.Framework, purge purgeFunc) {
		var row atomic.Int64
		_, pod := alone(t, f, rig.Config{Options: options{PurgeHoldOff: 3 * time.Second}, Handler: rig.Tagged(func(w http.ResponseWriter, _ *http.Request, _ int) {
			fmt.Fprint(w, "row ", row.Load())
		})})
		rig.Must(t, purge(t.Context(), pod))
		time.Sleep(time.Second)
		pod.Get("/").OK("row 0")
		row.Add(1)
		time.Sleep(2*time.Second - time.Millisecond)
		pod.Get("/").OK("row 0").Because("memory")
		time.Sleep(2 * time.Millisecond)
		pod.Get("/").OK("row 1")
		time.Sleep(59 * time.Second)
		pod.Get("/").OK("row 1").Because("memory")
	})
}

func TestHoldOffCountsOnEveryPod(t *testing.T) {
	eachCase(t, purgesOfRoot, func(t *testing.T, f rig.Framework, purge purgeFunc) {
		fleet := f.Start(t, rig.Config{Pods: 2, Options: options{PurgeHoldOff: time.Hour}, Policy: policy{TTL: 100 * time.Hour}, Handler: rig.Tagged(text("page"))})
		rig.Must(t, purge(t.Context(), fleet.Pods[0]))
		fleet.Add()
		for i, pod := range fleet.Pods { // the purger, one that heard it, and one that came later
			target := fmt.Sprint("/?filled-by=", i)
			pod.Get(target).OK("page")
			for j, reader := range fleet.Pods {
				if fresh := reader.Stored(target)[0].FreshFor; fresh <= 0 || fresh > time.Hour+time.Minute {
					t.Errorf("what pod %d made is fresh for %v on pod %d", i, fresh, j)
				}
			}
		}
	})
}

func TestSlowRunThatBeganInTheHoldOffIsNotFreshAfterIt(t *testing.T) {
	c := rig.Config{Options: options{PurgeHoldOff: time.Second}, Handler: rig.Tagged(taking(2*time.Second, rig.Numbered))}
	inBubble(t, c, func(t *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		rig.Must(t, pod.Purge(t.Context(), "t"))
		fleet.Herd(10, "/").Want(200, "run 1")
		time.Sleep(time.Millisecond)
		pod.Get("/").OK("run 2")
		pod.Get("/").OK("run 2")
	})
}

func TestHoldOffSparesWhatThePurgeDidNotName(t *testing.T) {
	inBubble(t, rig.Config{Options: options{PurgeHoldOff: time.Second}, Handler: rig.Tagged(rig.Numbered)}, func(t *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		rig.Must(t, pod.Purge(t.Context(), "another"))
		rig.Must(t, pod.PurgePath(t.Context(), "/another"))
		pod.Get("/").OK("run 1")
		time.Sleep(59 * time.Second)
		pod.Get("/").OK("run 1")
	})
}

func TestHoldOffLengthensNoLifetime(t *testing.T) {
	c := rig.Config{Options: options{PurgeHoldOff: time.Hour}, Handler: rig.Tagged(rig.Numbered)}
	inBubble(t, c, func(t *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		rig.Must(t, pod.Purge(t.Context(), "t"))
		pod.Get("/").OK("run 1")
		time.Sleep(time.Minute)
		pod.Get("/").OK("run 2")
	})
}

func TestHoldOffIsASecondByDefaultAndCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	for holdOff, want := range map[time.Duration]int{0: 2, -1: 1} {
		synctest.Test(t, func(t *testing.T) {
			cache, err := middleware.New(nil, options{PurgeHoldOff: holdOff, Logger: slog.New(slog.DiscardHandler)})
			rig.Must(t, err)
			defer cache.Close()
			runs := 0
			h := cache.Handler(policy{TTL: time.Hour})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				runs++
				rig.Numbered(w, r, runs)
			}))
			rig.Must(t, cache.PurgePath(t.Context(), "/"))
			for _, pause := range []time.Duration{999 * time.Millisecond, 2 * time.Millisecond} {
				rig.Serve(t, h, rig.NewRequest("GET", "/", "")).OK("run 1")
				time.Sleep(pause)
			}
			rig.Serve(t, h, rig.NewRequest("GET", "/", "")).OK(fmt.Sprint("run ", want))
		})
	}
}

func TestRefreshAheadDoesNotMultiplyRunsInTheHoldOff(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		fleet, pod := alone(t, f, rig.Config{
			Options: options{PurgeHoldOff: time.Second}, Policy: policy{RefreshAhead: 5 * time.Second},
			Handler: rig.Tagged(taking(2*time.Millisecond, rig.Numbered)),
		})
		rig.Must(t, pod.Purge(t.Context(), "t"))
		for range 2000 {
			pod.Get("/")
			time.Sleep(time.Millisecond)
		}
		fleet.WantRuns(2)
	})
}

func TestRowReadInTheHoldOffIsNotRenewedByItsDate(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		row, modified := "old", time.Now()
		_, pod := alone(t, f, rig.Config{
			Options: options{PurgeHoldOff: time.Second},
			Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
				http.ServeContent(w, r, "", modified, strings.NewReader(row))
			},
		})
		rig.Must(t, pod.PurgePath(t.Context(), "/"))
		pod.Get("/").OK("old")
		time.Sleep(100 * time.Millisecond)
		row, modified = "new", time.Now() // the late commit, in the same second as the one before
		time.Sleep(2 * time.Second)
		pod.Get("/").OK("new")
	})
}
