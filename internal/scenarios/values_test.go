package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

var (
	forAnHour = values.Policy{TTL: time.Hour}
	revisable = values.Policy{TTL: time.Hour, StaleWhileRevalidate: time.Hour}
	errDown   = errors.New("the database is down")
)

type callerKey struct{}

// stock is one group on each pod of a fleet.
type stock struct {
	t     *testing.T
	on    []*values.Group[int, string]
	loads atomic.Int64
}

// loader is a test's loader. load counts its calls over the whole fleet, from 1.
type loader func(ctx context.Context, pod, key, load int) (string, error)

func numberedLoad(_ context.Context, _, _, load int) (string, error) {
	return fmt.Sprint("v", load), nil
}

func heldLoad(gate rig.Gate, from int, then loader) loader {
	return func(ctx context.Context, pod, key, load int) (string, error) {
		if load >= from {
			gate.Pass()
		}
		return then(ctx, pod, key, load)
	}
}

// valueFleet starts pods that serve no HTTP.
func valueFleet(t *testing.T, c rig.Config) *rig.Fleet {
	t.Parallel()
	return rig.Frameworks[0].Start(t, c)
}

func newStock(t *testing.T, fleet *rig.Fleet, name string, p values.Policy, load loader) *stock {
	s := &stock{t: t}
	for i, pod := range fleet.Pods {
		g, err := values.New(pod.Cache, name, p, func(ctx context.Context, key int) (string, error) {
			return load(ctx, i, key, int(s.loads.Add(1)))
		})
		rig.Must(t, err)
		s.on = append(s.on, g)
	}
	return s
}

// outcomeText is a value, or else its error's text.
func outcomeText[V any](v V, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(v)
}

// inBackground starts a call, whose panic becomes its result.
func inBackground(call func() string) <-chan string {
	done := make(chan string, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Sprint("panic: ", cause)
			}
		}()
		done <- call()
	}()
	return done
}

func wantAll(t *testing.T, want string, calls ...<-chan string) {
	t.Helper()
	for _, call := range calls {
		rig.Equal(t, "result", rig.Receive(t, "a result", call), want)
	}
}

func (s *stock) start(ctx context.Context, pod, key int) <-chan string {
	return inBackground(func() string { return outcomeText(s.on[pod].Get(ctx, key)) })
}

// herd starts n calls for key 1, spread over the pods.
func (s *stock) herd(n int) (calls []<-chan string) {
	for i := range n {
		calls = append(calls, s.start(s.t.Context(), i%len(s.on), 1))
	}
	return calls
}

func (s *stock) want(pod, key int, want string) {
	s.t.Helper()
	wantAll(s.t, want, s.start(s.t.Context(), pod, key))
}

// awaitRefresh asks until a key has the value of the second load.
func (s *stock) awaitRefresh(pod, key int) {
	s.t.Helper()
	rig.Until(s.t, "the value is refreshed", func() bool { return outcomeText(s.on[pod].Get(s.t.Context(), key)) == "v2" })
}

func (s *stock) wantLoads(n int) {
	s.t.Helper()
	rig.Equal(s.t, "loads", int(s.loads.Load()), n)
}

func (s *stock) awaitLoads(n int) {
	s.t.Helper()
	rig.Until(s.t, fmt.Sprint(n, " loads have begun"), func() bool { return int(s.loads.Load()) >= n })
}

func TestValueIsLoadedOnceAndPurgedEverywhere(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]rig.Config{
		"fleet": {Pods: 3}, "no memory": {Pods: 3, Options: options{MemoryBytes: -1}}, "no Redis": {Connect: rig.NoRedis},
	} {
		t.Run(name, func(t *testing.T) {
			fleet, gate := valueFleet(t, c), rig.NewGate(t)
			s, last := newStock(t, fleet, "n", forAnHour, heldLoad(gate, 1, numberedLoad)), len(fleet.Pods)-1
			herd := s.herd(12)
			fleet.AwaitWaiting(11)
			gate.Open()
			wantAll(t, "v1", herd...)
			s.want(0, 2, "v2")
			rig.Must(t, s.on[last].Purge(t.Context(), 1))
			s.want(0, 1, "v3")
			s.want(last, 1, "v3")
			s.want(last, 2, "v2")
			rig.Must(t, fleet.Pods[0].PurgeAll(t.Context()))
			s.want(last, 2, "v4")
		})
	}
}

func TestAbsenceIsKeptForNotFoundTTL(t *testing.T) {
	fleet := valueFleet(t, rig.Config{Pods: 2})
	absent := func(context.Context, int, int, int) (string, error) {
		return "", fmt.Errorf("row: %w", values.ErrNotFound)
	}
	for loads, p := range map[int]values.Policy{1: {NotFoundTTL: time.Hour}, 3: forAnHour} {
		s := newStock(t, fleet, fmt.Sprint(loads), p, absent)
		for _, pod := range []int{0, 0, 1} {
			s.want(pod, 1, values.ErrNotFound.Error())
		}
		s.wantLoads(loads)
	}
}

func TestErrorKeepsItsIdentityOnEveryInstance(t *testing.T) {
	fleet, gate := valueFleet(t, rig.Config{Pods: 3}), rig.NewGate(t)
	s := newStock(t, fleet, "n", forAnHour, heldLoad(gate, 1, func(context.Context, int, int, int) (string, error) {
		return "", fmt.Errorf("query: %w", errDown)
	}))
	var herd []<-chan string
	for i := range 30 {
		herd = append(herd, inBackground(func() string {
			_, err := s.on[i%3].Get(t.Context(), 1)
			return fmt.Sprint(errors.Is(err, errDown))
		}))
	}
	fleet.AwaitWaiting(29)
	gate.Open()
	wantAll(t, "true", herd...)
	rig.Equal(t, "at most two loads on each instance", s.loads.Load() <= 6, true)
}

func TestLoadersPanicReachesOnlyItsCaller(t *testing.T) {
	fleet, gate := valueFleet(t, rig.Config{Pods: 2}), rig.NewGate(t)
	s := newStock(t, fleet, "n", forAnHour, heldLoad(gate, 1, func(context.Context, int, int, int) (string, error) { panic("boom") }))
	leader := s.start(t.Context(), 0, 1)
	s.awaitLoads(1)
	waiters := s.herd(6)
	fleet.AwaitWaiting(6)
	gate.Open()
	wantAll(t, "panic: boom", leader)
	wantAll(t, values.ErrPanicked.Error(), waiters...)
	wantAll(t, "panic: boom", s.start(context.Background(), 0, 2),
		inBackground(func() string { return outcomeText(s.on[0].GetMany(t.Context(), []int{3, 4})) }))
}

func TestLeaderThatLeavesHurtsNoWaiter(t *testing.T) {
	t.Parallel()
	// A load that has its caller's transaction must end before its caller does.
	for want, value := range map[string]any{"v1": "plain", "v2": new(int)} {
		t.Run(want, func(t *testing.T) {
			fleet, gate := valueFleet(t, rig.Config{Pods: 2}), rig.NewGate(t)
			s := newStock(t, fleet, "n", values.Policy{TTL: time.Hour, Public: true}, func(ctx context.Context, _, _, load int) (string, error) {
				ctx.Value(callerKey{})
				select {
				case <-gate.Opened:
				case <-ctx.Done():
				}
				return fmt.Sprint("v", load), ctx.Err()
			})
			ctx, leave := context.WithCancel(context.WithValue(t.Context(), callerKey{}, value))
			leader := s.start(ctx, 0, 1)
			s.awaitLoads(1)
			waiters := s.herd(4)
			fleet.AwaitWaiting(4)
			leave()
			wantAll(t, context.Canceled.Error(), leader)
			gate.Open()
			wantAll(t, want, waiters...)
		})
	}
}

func TestLoadEndsAtFillTimeout(t *testing.T) {
	fleet := valueFleet(t, rig.Config{})
	s := newStock(t, fleet, "n", values.Policy{FillTimeout: 10 * time.Millisecond}, func(ctx context.Context, _, _, _ int) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	})
	s.want(0, 1, context.DeadlineExceeded.Error())
}

func TestLoadThatReadsItsCallerIsNotShared(t *testing.T) {
	var log rig.Log
	fleet, gate := valueFleet(t, rig.Config{Pods: 2, Options: options{Logger: log.Logger()}}), rig.NewGate(t)
	s := newStock(t, fleet, "n", forAnHour, heldLoad(gate, 1, func(ctx context.Context, _, key, _ int) (string, error) {
		if key == 2 {
			return "", fmt.Errorf("%v may not", ctx.Value(callerKey{}))
		}
		return fmt.Sprint("for ", ctx.Value(callerKey{})), nil
	}))
	as := func(user int) context.Context { return context.WithValue(t.Context(), callerKey{}, user) }
	calls := map[string]<-chan string{}
	for user := range 6 {
		calls[fmt.Sprint("for ", user)], calls[fmt.Sprint(user, " may not")] = s.start(as(user), user%2, 1), s.start(as(user), user%2, 2)
	}
	fleet.AwaitWaiting(10)
	gate.Open()
	for want, call := range calls {
		wantAll(t, want, call)
	}
	s.want(0, 1, "for <nil>")
	s.want(1, 1, "for <nil>")
	s.wantLoads(13)
	wantAll(t, "for 7", s.start(as(7), 0, 1), s.start(as(7), 1, 1))
	rig.Equal(t, "the log names the key", strings.Contains(log.String(), "callerKey"), true)
}

func TestValuesThatAreReturnedAndNotStored(t *testing.T) {
	fleet := valueFleet(t, rig.Config{})
	for why, c := range map[string]struct {
		values.Policy
		also func(context.Context)
	}{
		"too-large":    {values.Policy{TTL: time.Hour, MaxValueBytes: 2}, func(context.Context) {}},
		"no-freshness": {values.Policy{}, func(context.Context) {}},
		"unreadable":   {values.Policy{TTL: time.Hour, Codec: oneWayCodec{}}, func(context.Context) {}},
		"no-store":     {forAnHour, middleware.NoStore},
		"tag-limit":    {forAnHour, func(ctx context.Context) { middleware.TagContext(ctx, strings.Repeat("x", 2000)) }},
	} {
		s := newStock(t, fleet, why, c.Policy, func(ctx context.Context, pod, key, load int) (string, error) {
			c.also(ctx)
			return numberedLoad(ctx, pod, key, load)
		})
		s.want(0, 1, "v1")
		s.want(0, 1, "v2")
		rig.Equal(t, "counts", fmt.Sprint(groupStats(fleet.Pods[0], why).Requests), "[{miss "+why+" false 2}]")
	}
}

func groupStats(pod *rig.Pod, name string) middleware.RouteStats {
	routes := slices.Concat(pod.Stats().Routes, []middleware.RouteStats{{Name: "values/" + name}})
	return routes[slices.IndexFunc(routes, func(r middleware.RouteStats) bool { return r.Name == "values/"+name })]
}

type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

type oneWayCodec struct{ jsonCodec }

func (oneWayCodec) Unmarshal([]byte, any) error { panic("no way back") }

func TestEachCallerGetsItsOwnCopy(t *testing.T) {
	pod := valueFleet(t, rig.Config{}).Pods[0]
	for want, p := range map[string]values.Policy{
		"[0]": forAnHour, "[0] with a codec": {TTL: time.Hour, Codec: jsonCodec{}}, "[3]": {TTL: time.Hour, NoCopy: true},
	} {
		loaded := []int{0}
		g, err := values.New(pod.Cache, want, p, func(context.Context, int) ([]int, error) { return loaded, nil })
		rig.Must(t, err)
		for range 3 {
			list, err := g.Get(t.Context(), 1)
			rig.Must(t, err)
			list[0]++
			loaded[0] = 100
		}
		rig.Equal(t, want, outcomeText(g.Get(t.Context(), 1)), want[:3])
	}
}

func TestReleaseThatChangesTheTypeMissesAndStillPurges(t *testing.T) {
	fleet := valueFleet(t, rig.Config{})
	old := newStock(t, fleet, "n", forAnHour, numberedLoad)
	old.want(0, 1, "v1")
	changed, err := values.New(fleet.Add().Cache, "n", forAnHour, func(context.Context, uint8) ([]string, error) { return []string{"new"}, nil })
	rig.Must(t, err)
	rig.Equal(t, "the new release's value", outcomeText(changed.Get(t.Context(), 1)), "[new]")
	old.want(0, 1, "v1")
	rig.Must(t, changed.Purge(t.Context(), 1))
	old.want(0, 1, "v2")
	fleet.Options.Version = "2"
	fleet.Add()
	newStock(t, fleet, "n", forAnHour, numberedLoad).want(2, 1, "v1")
}

func TestStaleValueIsRefreshedInTheBackground(t *testing.T) {
	fleet, gate := valueFleet(t, rig.Config{Pods: 2}), rig.NewGate(t)
	s := newStock(t, fleet, "n", revisable, heldLoad(gate, 2, numberedLoad))
	s.want(0, 1, "v1")
	rig.Must(t, s.on[1].Expire(t.Context(), 1))
	wantAll(t, "v1", s.herd(8)...)
	gate.Open()
	s.awaitRefresh(0, 1)
	s.awaitRefresh(1, 1)
	s.wantLoads(2)
}

func TestRefreshThatNeedsItsCallersValueIsInTheForeground(t *testing.T) {
	fleet, p := valueFleet(t, rig.Config{}), revisable
	p.Public = true
	s := newStock(t, fleet, "n", p, func(ctx context.Context, _, _, load int) (string, error) {
		return fmt.Sprint(*ctx.Value(callerKey{}).(*string), load), nil
	})
	wantAll(t, "first1", s.start(context.WithValue(t.Context(), callerKey{}, new("first")), 0, 1))
	rig.Must(t, s.on[0].Expire(t.Context(), 1))
	wantAll(t, "second2", s.start(context.WithValue(t.Context(), callerKey{}, new("second")), 0, 1))
	rig.Equal(t, "advice", len(groupStats(fleet.Pods[0], "n").Advice), 1)
}

func TestOldValueStandsInForAFailureUntilItIsPurged(t *testing.T) {
	fleet := valueFleet(t, rig.Config{})
	s := newStock(t, fleet, "n", values.Policy{TTL: time.Hour, StaleIfError: time.Hour}, func(_ context.Context, _, _, load int) (string, error) {
		if load == 3 {
			panic("boom")
		}
		return "v1", map[bool]error{true: errDown}[load > 1]
	})
	s.want(0, 1, "v1")
	rig.Must(t, s.on[0].Expire(t.Context(), 1))
	s.want(0, 1, "v1")
	s.want(0, 1, "v1")
	s.wantLoads(3)
	rig.Must(t, s.on[0].Purge(t.Context(), 1))
	s.want(0, 1, errDown.Error())
}

func TestValuesOutliveRedisAndClose(t *testing.T) {
	fleet, gate := valueFleet(t, rig.Config{Proxied: true}), rig.NewGate(t)
	s := newStock(t, fleet, "n", forAnHour, heldLoad(gate, 1, numberedLoad))
	fleet.Pods[0].Proxy.Set(redistest.Cut)
	herd := s.herd(5)
	fleet.AwaitWaiting(4)
	gate.Open()
	wantAll(t, "v1", herd...)
	fleet.Stop()
	s.want(0, 1, "v2")
	s.want(0, 1, "v3")
	rig.Equal(t, "a purge's error", s.on[0].Purge(t.Context(), 1), middleware.ErrClosed)
}
