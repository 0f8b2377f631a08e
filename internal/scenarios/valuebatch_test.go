package scenarios

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/values"
)

// batchStock is a stock whose loader takes many keys. Negative keys have no value.
type batchStock struct {
	stock
	mu     sync.Mutex
	loaded []int
}

func newBatchStock(t *testing.T, fleet *rig.Fleet, p values.Policy, during func(ctx context.Context, pod int, keys []int) error) *batchStock {
	s := &batchStock{stock: stock{t: t}}
	for i, pod := range fleet.Pods {
		g, err := values.NewBatch(pod.Cache, "batch", p, func(ctx context.Context, keys []int) (map[int]string, error) {
			s.mu.Lock()
			s.loaded = append(s.loaded, keys...)
			s.mu.Unlock()
			found, load := map[int]string{}, s.loads.Add(1)
			for _, key := range keys {
				if key >= 0 {
					found[key] = fmt.Sprint("v", load)
				}
			}
			if during == nil {
				return found, nil
			}
			return found, during(ctx, i, keys)
		})
		rig.Must(t, err)
		s.on = append(s.on, g)
	}
	return s
}

func (s *stock) startMany(pod int, keys ...int) <-chan string {
	return inBackground(func() string { return outcomeText(s.on[pod].GetMany(s.t.Context(), keys)) })
}

// startCount is startMany, for the number of values.
func (s *stock) startCount(pod int, keys ...int) <-chan string {
	return inBackground(func() string {
		found, err := s.on[pod].GetMany(s.t.Context(), keys)
		return outcomeText(len(found), err)
	})
}

func keyRange(from, to int) (keys []int) {
	for key := from; key < to; key++ {
		keys = append(keys, key)
	}
	return keys
}

func TestBatchLoadsOnlyWhatIsMissing(t *testing.T) {
	fleet := valueFleet(t, rig.Config{Pods: 2})
	s := newBatchStock(t, fleet, values.Policy{TTL: time.Hour, NotFoundTTL: time.Hour}, nil)
	wantAll(t, "map[]", s.startMany(0))
	wantAll(t, "map[1:v1 2:v1]", s.startMany(0, 1, 2, 2, -1))
	s.want(1, 3, "v2")
	wantAll(t, "map[1:v1 3:v2 4:v3 5:v3]", s.startMany(1, -1, 1, 3, 4, 5))
	rig.Must(t, s.on[0].Purge(t.Context(), 4))
	wantAll(t, "map[4:v4 5:v3]", s.startMany(1, 4, 5))
	rig.Equal(t, "keys loaded", fmt.Sprint(s.loaded), "[1 2 -1 3 4 5 4]")

	single := newStock(t, fleet, "single", forAnHour, func(_ context.Context, _, key, _ int) (string, error) {
		return "v", map[int]error{-1: values.ErrNotFound, -2: errDown}[key]
	})
	wantAll(t, "40", single.startCount(0, keyRange(-1, 40)...))
	wantAll(t, "40", single.startCount(1, keyRange(0, 40)...))
	single.wantLoads(41)
	wantAll(t, errDown.Error(), single.startMany(0, 1, -2))
}

// tripCounter counts a client's round trips.
type tripCounter struct {
	rig.ReadCounter
	trips atomic.Int64
}

func (c *tripCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { c.trip(); return next(ctx, cmd) }
}

func (c *tripCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { c.trip(); return next(ctx, cmds) }
}

// trip is slow, as a network is, so that calls have the time to gather.
func (c *tripCounter) trip() {
	c.trips.Add(1)
	time.Sleep(20 * time.Millisecond)
}

func TestBatchSharesItsRoundTrips(t *testing.T) {
	var counter tripCounter
	fleet := valueFleet(t, rig.Config{Connect: func() redis.UniversalClient {
		client := rig.Redis.Client()
		client.AddHook(&counter)
		return client
	}})
	s := newBatchStock(t, fleet, forAnHour, nil)
	before := counter.trips.Load()
	wantAll(t, "200", s.startCount(0, keyRange(0, 200)...))
	s.wantLoads(1)
	if trips := counter.trips.Load() - before; trips > 100 {
		t.Errorf("800 commands took %d round trips", trips)
	}
}

func TestOverlappingBatchesLoadEachKeyOnce(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]options{"plain": {}, "one slot": {MaxFills: 1}, "no memory": {MemoryBytes: -1}} {
		t.Run(name, func(t *testing.T) {
			fleet, gate := valueFleet(t, rig.Config{Pods: 3, Options: o}), rig.NewGate(t)
			s := newBatchStock(t, fleet, forAnHour, func(context.Context, int, []int) error { gate.Pass(); return nil })
			var calls []<-chan string
			for i := range 9 {
				keys := keyRange(5*i, 5*i+30)
				if i%2 == 0 {
					slices.Reverse(keys)
				}
				calls = append(calls, s.startCount(i%3, keys...))
			}
			s.awaitLoads(2)
			gate.Open()
			wantAll(t, "30", calls...)
			slices.Sort(s.loaded)
			rig.Equal(t, "keys loaded", fmt.Sprint(s.loaded), fmt.Sprint(keyRange(0, 70)))
		})
	}
}

func TestBatchStoresItsOwnKeysBeforeItWaits(t *testing.T) {
	fleet, gate := valueFleet(t, rig.Config{Pods: 2}), rig.NewGate(t)
	s := newBatchStock(t, fleet, forAnHour, func(_ context.Context, _ int, keys []int) error {
		if slices.Contains(keys, 1) {
			gate.Pass()
		}
		return nil
	})
	slow := s.start(t.Context(), 0, 1)
	s.awaitLoads(1)
	both := s.startMany(1, 1, 2)
	fleet.AwaitWaiting(1)
	s.want(0, 2, "v2")
	gate.Open()
	wantAll(t, "v1", slow)
	wantAll(t, "map[1:v1 2:v2]", both)
}

func TestRefreshesAreBatched(t *testing.T) {
	fleet, gate, keys := valueFleet(t, rig.Config{}), rig.NewGate(t), keyRange(0, fewerOnMiniredis(300))
	var expired atomic.Bool
	s := newBatchStock(t, fleet, revisable, func(context.Context, int, []int) error {
		if expired.Load() {
			gate.Pass()
		}
		return nil
	})
	wantAll(t, fmt.Sprint(len(keys)), s.startCount(0, keys...))
	expired.Store(true)
	rig.Must(t, s.on[0].Expire(t.Context(), keys...))
	wantAll(t, fmt.Sprint(len(keys)), s.startCount(0, keys...))
	gate.Open()
	for _, key := range keys {
		s.awaitRefresh(0, key)
	}
	s.wantLoads(2)
}

func TestNestedLoadUsesItsCallersSlot(t *testing.T) {
	fleet := valueFleet(t, rig.Config{Options: options{MaxFills: 1}})
	var s *batchStock
	// Each key needs the one before it, which may be in its own batch.
	s = newBatchStock(t, fleet, values.Policy{TTL: time.Hour, MaxFills: 1}, func(ctx context.Context, pod int, keys []int) error {
		_, err := s.on[pod].GetMany(ctx, keyRange(max(0, slices.Min(keys)-1), slices.Max(keys)))
		return err
	})
	wantAll(t, "3", s.startCount(0, 3, 4, 5))
}

func TestBatchesThatNeedEachOthersKeysDoNotWait(t *testing.T) {
	fleet, gate := valueFleet(t, rig.Config{Pods: 2}), rig.NewGate(t)
	var s *batchStock
	s = newBatchStock(t, fleet, values.Policy{TTL: time.Hour, FillTimeout: time.Hour}, func(ctx context.Context, pod int, keys []int) (err error) {
		gate.Pass()
		for _, key := range keys {
			if key >= 10 && err == nil {
				_, err = s.on[pod].Get(ctx, key/10)
			}
		}
		return err
	})
	first, second := s.startCount(0, 1, 20), s.startCount(1, 2, 10)
	s.awaitLoads(2)
	gate.Open()
	wantAll(t, "2", first, second)
}

func TestCycleIsAnError(t *testing.T) {
	fleet := valueFleet(t, rig.Config{})
	var inner *stock
	outer := newBatchStock(t, fleet, forAnHour, func(ctx context.Context, _ int, keys []int) error {
		_, err := inner.on[0].GetMany(ctx, keys)
		return err
	})
	inner = newStock(t, fleet, "inner", forAnHour, func(ctx context.Context, _, key, _ int) (string, error) { return outer.on[0].Get(ctx, key) })
	wantAll(t, values.ErrCycle.Error(), outer.start(t.Context(), 0, 1), outer.startMany(0, 2, 3))
}

func TestCycleEnteredFromBothEndsIsAnError(t *testing.T) {
	fleet, gate := valueFleet(t, rig.Config{}), rig.NewGate(t)
	var s *stock
	s = newStock(t, fleet, "n", values.Policy{FillTimeout: time.Hour}, heldLoad(gate, 1, func(ctx context.Context, _, key, _ int) (string, error) {
		return s.on[0].Get(ctx, -key)
	}))
	first, second := s.start(t.Context(), 0, 1), s.start(t.Context(), 0, -1)
	s.awaitLoads(2)
	gate.Open()
	wantAll(t, values.ErrCycle.Error(), first, second)
}

func TestLoadWithNoSlotIsRefused(t *testing.T) {
	fleet, gate := valueFleet(t, rig.Config{}), rig.NewGate(t)
	s := newBatchStock(t, fleet, values.Policy{MaxFills: 1, FillTimeout: 500 * time.Millisecond}, func(context.Context, int, []int) error {
		gate.Pass()
		return nil
	})
	holder := s.startCount(0, 1, 2)
	s.awaitLoads(1)
	wantAll(t, values.ErrOverloaded.Error(), s.startMany(0, 3, 4), s.start(t.Context(), 0, 5))
	gate.Open()
	wantAll(t, "2", holder)
}
