package memory

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/corral/corral/internal/entry"
)

var key = []byte("key")

// heat puts an item in the tier, and reads it until it is among the hot ones.
func heat(t *testing.T, tier *Tier) *Item {
	t.Helper()
	it := &Item{Key: string(key)}
	tier.Put(it, nil)
	tier.Get(key, 0)
	if tier.Get(key, 0); holds(tier) != it {
		t.Fatal("the item is not hot")
	}
	return it
}

func holds(tier *Tier) *Item {
	for i := range tier.hot {
		if it := tier.hot[i].Load(); it != nil {
			return it
		}
	}
	return nil
}

func TestHotItemLeavesWithItsEntry(t *testing.T) {
	tier := New(1 << 20)
	resize := tier.items.(*otter.Cache[uint64, *Item]).SetMaximum
	for name, remove := range map[string]func(*Item){
		"replaced": func(*Item) { tier.Put(&Item{Key: string(key)}, nil) },
		"dropped":  tier.Drop,
		"evicted":  func(*Item) { resize(1); resize(1 << 20) },
	} {
		it := heat(t, tier)
		if remove(it); holds(tier) == it || tier.Get(key, 0) == it {
			t.Errorf("an item that was %s is still held", name)
		}
	}
}

func TestHotItemAnswersOnlyItsOwnKey(t *testing.T) {
	tier := New(1 << 20)
	heat(t, tier)
	for i := range 20 * len(tier.hot) {
		if tier.Get(strconv.AppendInt(nil, int64(i), 10), 0) != nil {
			t.Fatal("found an item under the key", i)
		}
	}
}

func TestReadersNeverBringAReplacedItemBack(t *testing.T) {
	tier := New(1 << 20)
	var latest atomic.Int64
	var readers sync.WaitGroup
	const versions = 20_000
	tier.Put(&Item{Key: string(key)}, nil)
	for range 4 {
		readers.Go(func() {
			for want := latest.Load(); want < versions; want = latest.Load() {
				if got := tier.Get(key, 0).Seq; got < uint64(want) {
					t.Errorf("read version %d after %d was put", got, want)
					return
				}
			}
		})
	}
	for version := range int64(versions + 1) {
		tier.Put(&Item{Key: string(key), Entry: entry.Entry{Seq: uint64(version)}}, nil)
		latest.Store(version)
	}
	readers.Wait()
}

func TestHotItemOutlastsAFlood(t *testing.T) {
	tier := New(100_000)
	it := heat(t, tier)
	for i := range 20_000 {
		other, now := strconv.Itoa(i), time.Duration(i)*50*time.Microsecond
		tier.Put(&Item{Key: other}, nil)
		for range 3 {
			tier.Get([]byte(other), now+1)
		}
		if tier.Get(key, now) != it {
			t.Fatal("the hot item was evicted after", i, "others")
		}
	}
}
