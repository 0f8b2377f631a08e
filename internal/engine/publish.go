package engine

import (
	"bytes"
	"errors"
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/store"
	"github.com/corral/corral/locks"
)

// Record is a run's result, with its place and its value in Redis.
type Record struct {
	*Item
	variant []byte
	write   store.Write
}

// Seal readies a result for Commit. variant holds the values of e.Vary, and
// local is an error that goes with the result and cannot cross Redis.
func (f *Fill) Seal(e entry.Entry, variant []byte, local error) Record {
	e.Variant = VariantName(variant)
	if e.IsNote() { // it belongs under the key that its herd waits on
		variant = f.place.variant()
	}
	return f.sealAt(variant, e, local)
}

// sealAt stamps an entry with the run's time and its place among the purges,
// and encodes it for the key of the given variant.
func (f *Fill) sealAt(variant []byte, e entry.Entry, local error) Record {
	clock, holdOff := f.engine.clock, f.engine.config.PurgeHoldOff
	it := &Item{
		Entry: e, Key: string(f.place.Bytes[:f.place.Base]) + string(variant), Err: local,
		At: clock.Now(), Began: f.began - time.Duration(f.backdated.Load()), Since: f.stamp.Generation,
	}
	it.Epoch, it.Seq, it.Paths, it.Ended = f.stamp.Epoch, f.stamp.Seq, f.paths, clock.Shared(it.At)
	it.Prepare(f.within)
	// A run so soon after a purge may have read what a late commit or a replica still showed.
	if settled := f.engine.log.LastPurge(it.Subjects()) + holdOff; holdOff > 0 && f.began < settled {
		it.EndFreshness(settled)
	}
	if f.outdated.Load() {
		it.EndFreshness(it.At)
	}
	name, stored := f.place.base.Variant(VariantName(variant)), &it.Entry
	if it.IsNote() {
		name = name.Note()
	}
	if local != nil {
		it.Bodies[0] = bytes.Clone(it.Bodies[0]) // as Encode would have, for the caller may reuse its buffer
		stored = &entry.Entry{
			Kind: entry.LocalFailure, Epoch: it.Epoch, Seq: it.Seq, Ended: it.Ended, Keep: it.Keep, Streak: it.Streak, Paths: it.Paths,
		}
	}
	value := stored.Encode(string(name))
	it.Payload = f.policy.Decode(it)
	return Record{it, variant, store.Write{Key: name, Value: value, Keep: it.Keep, AtLeast: it.Kind == entry.Variants}}
}

// Superseded reports whether a purge has named a result while it was being made.
func (f *Fill) Superseded(r Record) bool { return !f.engine.vouched(r.Item) }

// withSignposts returns r after the entries that lead to it if it has Vary: one
// under the base key, and one under the key that the run was for if that proved too short.
func (f *Fill) withSignposts(r Record) (all []Record) {
	if !r.IsNote() && len(r.Vary) > 0 {
		post := entry.Entry{Kind: entry.Variants, Vary: r.Vary, Keep: r.Keep}
		if own := f.place.variant(); len(own) > 0 && !bytes.Equal(own, r.variant) {
			all = append(all, f.sealAt(own, post, nil))
		}
		all = append(all, f.sealAt(nil, post, nil))
	}
	return append(all, r)
}

// publish stores a run's result, if it has one, frees its lock and releases its waiters.
func (f *Fill) publish(r Record) {
	e := f.engine
	defer e.flights.finish(f.flight, outcome{r.Item, f.old, reason.Collapsed})
	f.result.Store(r.Item)
	if r.Item == nil || f.trial || f.Superseded(r) {
		_ = f.write(false)
		return
	}
	records, dropsOld := f.withSignposts(r), f.place.holds(f.old) && outdates(r.Item)
	writes := make([]store.Write, 0, len(records)+1)
	for _, record := range records {
		writes = append(writes, record.write)
	}
	if dropsOld {
		writes = append(writes, store.Write{Key: f.place.name})
	} else if !r.IsNote() {
		writes = append(writes, store.Write{Key: f.place.name.Note()})
	}
	if errors.Is(f.write(dropsOld || f.isNews(r), writes...), locks.ErrLost) {
		return // a newer run may have stored its own
	}
	for _, record := range records {
		e.remember(record.Item)
	}
	switch {
	case dropsOld:
		e.memory.Drop(f.old)
	case !r.IsNote():
		e.notes.Drop(e.notes.Get(f.place.Bytes, r.At))
	case r.Kind == entry.Pass && r.Streak == 1 && f.old != nil:
		f.old.NextRefresh.Store(0) // the next caller may be no odd one
	}
}

// isNews reports whether other instances need a result that nobody waited for.
func (f *Fill) isNews(r Record) bool {
	if r.IsNote() {
		return isMarker(r.Item) && f.note != nil && !isMarker(f.note)
	}
	unchanged := f.old != nil && bytes.Equal(f.old.Bodies[0], r.Bodies[0])
	return !r.Flags.Has(entry.NoReuse) || !unchanged
}

// write makes the writes and ends the lease. A run that had none takes one for news.
func (f *Fill) write(news bool, writes ...store.Write) error {
	e, lease := f.engine, f.lease
	if f.Alone() && news && e.link != nil && !f.redisFailed && e.log.Trusted(e.Now()) {
		lease, _ = e.store.TryLock(f.place.name) // if another holds it, that one writes
	}
	switch {
	case lease == nil:
		return nil
	case f.redisFailed:
		lease.Abandon()
		return nil
	}
	return lease.Commit(writes...)
}
