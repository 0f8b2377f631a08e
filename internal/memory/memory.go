// Package memory is the byte-bounded tier in front of Redis.
package memory

import (
	"hash/maphash"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/corral/corral/internal/clock"
)

// Tier holds items by key. A nil Tier holds nothing. It is safe for concurrent use.
//
// otter is keyed by a hash, so that a look-up needs no string, and has no
// expiry, which would cost every read. Call Sweep to drop dead items.
type Tier struct {
	seed  maphash.Seed
	items table
	// hot holds items that were read again within a hotPeriod. Their reads skip
	// otter, which would have to record each, until the period ends.
	hot [1 << 10]atomic.Pointer[Item]
}

// table hides otter's generic type. If a field had that type, every package that imports
// corral, the users' too, would compile all of otter again, which takes seconds.
type table interface {
	GetIfPresent(uint64) (*Item, bool)
	Compute(uint64, func(*Item, bool) (*Item, otter.ComputeOp)) (*Item, bool)
	ComputeIfPresent(uint64, func(*Item) (*Item, otter.ComputeOp)) (*Item, bool)
	Values() iter.Seq[*Item]
	EstimatedSize() int
	WeightedSize() uint64
}

const (
	// hotPeriod is short, so that a hot item still counts as read all the time.
	hotPeriod = time.Millisecond
	// One read in hotSample starts a period, so that most reads write nothing.
	hotSample = 17
)

// New returns a tier of about the given size, or nil if that is not positive.
func New(bytes int64) *Tier {
	if bytes <= 0 {
		return nil
	}
	t := &Tier{seed: maphash.MakeSeed()}
	t.items = otter.Must(&otter.Options[uint64, *Item]{
		MaximumWeight: uint64(bytes),
		Weigher:       func(_ uint64, it *Item) uint32 { return uint32(min(it.weight(), math.MaxUint32)) },
		// Evicting on the writer's goroutine keeps the bound tight, and leaves none to outlive Close.
		Executor: func(upkeep func()) { upkeep() },
		OnAtomicDeletion: func(e otter.DeletionEvent[uint64, *Item]) {
			e.Value.dropped.Store(true)
			t.slot(e.Key).CompareAndSwap(e.Value, nil)
		},
	})
	return t
}

func (t *Tier) slot(hash uint64) *atomic.Pointer[Item] { return &t.hot[hash%uint64(len(t.hot))] }

// Get returns the item for key, or nil.
func (t *Tier) Get(key []byte, now clock.Instant) *Item {
	if t == nil {
		return nil
	}
	hash := maphash.Bytes(t.seed, key)
	slot := t.slot(hash)
	if it := slot.Load(); it != nil && it.isHot(now) && it.Key == string(key) && !it.dropped.Load() {
		return it
	}
	it, ok := t.items.GetIfPresent(hash)
	if !ok || it.Key != string(key) {
		return nil
	}
	switch {
	case it.isHot(now):
		if slot.Store(it); it.dropped.Load() { // since otter gave it
			slot.CompareAndSwap(it, nil)
		}
	case now%hotSample == 0:
		it.hotUntil.Store(int64(now + hotPeriod))
	}
	return it
}

// Put stores it, unless keep, if given, prefers the item that is there.
func (t *Tier) Put(it *Item, keep func(old *Item) bool) {
	if t == nil {
		return
	}
	t.items.Compute(maphash.String(t.seed, it.Key), func(old *Item, found bool) (*Item, otter.ComputeOp) {
		if found && keep != nil && old.Key == it.Key && keep(old) {
			return nil, otter.CancelOp
		}
		return it, otter.WriteOp
	})
}

// Drop removes it, if nothing has replaced it.
func (t *Tier) Drop(it *Item) {
	if t == nil || it == nil {
		return
	}
	t.items.ComputeIfPresent(maphash.String(t.seed, it.Key), func(old *Item) (*Item, otter.ComputeOp) {
		if old == it {
			return nil, otter.InvalidateOp
		}
		return nil, otter.CancelOp
	})
}

// All yields every item.
func (t *Tier) All() iter.Seq[*Item] {
	if t == nil {
		return func(func(*Item) bool) {}
	}
	return t.items.Values()
}

// Sweep drops the items that are dead.
func (t *Tier) Sweep(dead func(*Item) bool) {
	for it := range t.All() {
		if dead(it) {
			t.Drop(it)
		}
	}
}

// Size returns the number of items and their weight.
func (t *Tier) Size() (items int, bytes int64) {
	if t == nil {
		return 0, 0
	}
	return t.items.EstimatedSize(), int64(t.items.WeightedSize())
}
