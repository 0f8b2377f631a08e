package values

import (
	"context"
	"encoding/hex"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/middleware"
)

func localCache(t *testing.T) *middleware.Cache {
	cache, err := middleware.New(nil, middleware.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cache.Close() })
	return cache
}

func fault[K comparable, V any](c *middleware.Cache, name string, p Policy) error {
	_, err := New(c, name, p, func(context.Context, K) (v V, _ error) { return v, nil })
	return err
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	type Order struct{ Lines []struct{ Extra any } }
	type Search struct{ Owner *int }
	c := localCache(t)
	_, noLoader := NewBatch[int, int](c, "n", Policy{}, nil)
	for want, err := range map[string]error{
		"Order.Lines[].Extra":  fault[int, Order](c, "n", Policy{}),
		"the key Search.Owner": fault[Search, int](c, "n", Policy{}),
		"Policy.TTL is 60ns":   fault[int, int](c, "n", Policy{TTL: 60}),
		"Policy.MaxFills":      fault[int, int](c, "n", Policy{MaxFills: -1}),
		"Policy.MaxValueBytes": fault[int, int](c, "n", Policy{MaxValueBytes: 1 << 30}),
		"printable":            fault[int, int](c, "", Policy{}),
		"need a cache":         fault[int, int](nil, "n", Policy{}),
		"and a loader":         noLoader,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestHitWithoutACopyAllocatesNothing(t *testing.T) {
	type key struct {
		Shop string
		ID   int
	}
	g, err := New(localCache(t), "n", Policy{TTL: time.Hour, NoCopy: true}, func(context.Context, key) ([]string, error) { return []string{"a"}, nil })
	if err != nil {
		t.Fatal(err)
	}
	if n := testing.AllocsPerRun(1000, func() { _, err = g.Get(t.Context(), key{"north", 1000}) }); n != 0 || err != nil {
		t.Errorf("%v allocations, error %v", n, err)
	}
}

func TestLifetimes(t *testing.T) {
	type step struct {
		after time.Duration
		want  int64
	}
	const s = time.Second
	for name, c := range map[string]struct {
		Policy
		steps []step
	}{
		"TTL":                  {Policy{TTL: 10 * s}, []step{{0, 1}, {9 * s, 1}, {s, 2}}},
		"Jitter":               {Policy{TTL: 10 * s, Jitter: 5 * s}, []step{{0, 1}, {10 * s, 1}, {5 * s, 2}}},
		"StaleWhileRevalidate": {Policy{TTL: 10 * s, StaleWhileRevalidate: 5 * s}, []step{{0, 1}, {14 * s, 1}, {0, 2}, {15 * s, 3}}},
		"RefreshAhead":         {Policy{TTL: 10 * s, RefreshAhead: 2 * s}, []step{{0, 1}, {7 * s, 1}, {2 * s, 1}, {0, 2}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var loads atomic.Int64
			g, err := New(localCache(t), "n", c.Policy, func(context.Context, int) (int64, error) { return loads.Add(1), nil })
			if err != nil {
				t.Fatal(err)
			}
			for i, step := range c.steps {
				time.Sleep(step.after)
				if got, err := g.Get(t.Context(), 1); got != step.want || err != nil {
					t.Errorf("%s, step %d: got %d, %v; want %d", name, i, got, err, step.want)
				}
				synctest.Wait()
			}
		})
	}
}

// Instances of two releases share values and purge each other's, so these must stay.
func TestKeyAndTagStay(t *testing.T) {
	n, err := newNames[int64, string]("product", "v1", Policy{})
	key := n.appendKey(nil, 42)
	if got := hex.EncodeToString(key) + " " + n.tag(key); err != nil || got != "f00276310770726f647563746f47d7b23b5faa732a product#aEiIwOuxfzdC" {
		t.Errorf("got %s, %v", got, err)
	}
}
