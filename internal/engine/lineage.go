package engine

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/corral/corral/internal/entry"
)

// lineage is a run's place among other runs: the one around it, and what it has
// inherited from those whose results it used.
type lineage struct {
	parent *Fill
	// keys holds the run's keys, if it has several.
	keys map[string]bool
	// flights holds those that the run leads.
	flights []*flight
	// outdated is set once the run has used something that was not fresh.
	outdated atomic.Bool
	// backdated is how long before the run began its oldest source was last known to be unpurged.
	backdated atomic.Int64
}

// Inherit says that the run, and so each run around it, has used an item. If
// that is not fresh, nor will their results be. If the instance is cut off,
// their OfflineTTL ends when the item's does.
func (f *Fill) Inherit(it *Item) {
	if it.Kind != entry.Response {
		return
	}
	e := f.engine
	outdated, known := !e.vouched(it) || it.StaleAt() <= e.Now(), max(it.Began, e.log.Contact())
	for ; f.Of(e); f = f.parent {
		if outdated {
			f.outdated.Store(true)
		}
		for old := f.backdated.Load(); old < int64(f.began-known); old = f.backdated.Load() {
			f.backdated.CompareAndSwap(old, int64(f.began-known))
		}
	}
}

// Of reports whether the fill is the engine's. f may be nil.
func (f *Fill) Of(e *Engine) bool { return f != nil && f.engine == e }

// any reports whether f, or a fill around it, passes a test. f may be nil.
func (f *Fill) any(test func(*Fill) bool) bool { return f != nil && (test(f) || f.parent.any(test)) }

func (f *Fill) runsFor(key []byte) bool {
	return f.keys[string(key)] || bytes.Equal(f.place.Bytes, key)
}

// isInside reports whether f, or a fill around it, is for the key. f may be nil.
func (f *Fill) isInside(e *Engine, k Key) bool {
	return f.any(func(f *Fill) bool { return f.engine == e && f.runsFor(k.Bytes) })
}

// withinBatch reports whether f, or a fill around it, is for several keys of the policy. f may be nil.
func (f *Fill) withinBatch(p *Policy) bool {
	return f.any(func(f *Fill) bool { return f.policy == p && f.keys != nil })
}

// Loops reports whether the queries ask again for every key of f, or of a fill
// around it, so that their runs would never end. f may be nil.
func (f *Fill) Loops(queries []Query) bool {
	return f.any(func(f *Fill) bool {
		again := map[string]bool{}
		for _, q := range queries {
			if q.Policy == f.policy && f.runsFor(q.Key.Bytes) {
				again[string(q.Key.Bytes)] = true
			}
		}
		return len(again) == max(len(f.keys), 1)
	})
}

// covers reports whether a run within f needs no slot of its own under l, because a fill
// around it has one, or a fill that waits for those. Either may be nil. The queue must be locked.
func (f *Fill) covers(l *Limit) bool {
	seen := map[*lineage]bool{}
	var has func(*Fill) bool
	has = func(f *Fill) bool {
		if seen[f.lineage] {
			return false
		}
		seen[f.lineage] = true
		return f.ticket != nil && slices.Contains(f.ticket.limits, l) ||
			slices.ContainsFunc(f.flights, func(led *flight) bool {
				return slices.ContainsFunc(led.standing.lenders, func(lender *Fill) bool { return lender.any(has) })
			})
	}
	return l == nil || f.any(has)
}
