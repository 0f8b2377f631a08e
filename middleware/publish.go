package middleware

import (
	"errors"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/store"
	"github.com/corral/corral/locks"
)

// sealed is an item with its place and its value in Redis.
type sealed struct {
	*memory.Item
	write store.Write
}

// seal readies a run's result. A response belongs under its variant's key, and a
// note under the key that its herd waits on.
func (r *run) seal(e entry.Entry, framework error) *sealed {
	values := r.x.appendVariant(nil, e.Vary)
	if e.Variant = variantName(values); e.IsNote() {
		values = r.x.key[r.x.baseLen:]
	}
	return r.sealAt(values, e, framework)
}

// sealAt stamps an entry with the run's time and its place among the purges,
// and encodes it for the key of the given variant.
func (r *run) sealAt(variant []byte, e entry.Entry, framework error) *sealed {
	x := r.x
	it := &memory.Item{
		Entry: e, Key: string(x.key[:x.baseLen]) + string(variant), Errors: framework,
		At: x.cache.clock.Now(), Began: r.began, Since: r.stamp.Generation,
	}
	it.Epoch, it.Seq, it.Paths, it.Ended = r.stamp.Epoch, r.stamp.Seq, r.paths, x.cache.clock.Shared(it.At)
	key := x.base.Variant(variantName(variant))
	if it.IsNote() {
		key = key.Note()
	}
	stored := &it.Entry
	if framework != nil {
		stored = &entry.Entry{
			Kind: entry.LocalFailure, Epoch: it.Epoch, Seq: it.Seq, Ended: it.Ended, Keep: it.Keep,
			Failures: it.Failures, Paths: it.Paths,
		}
	}
	value := stored.Encode(string(key))
	it.Prepare()
	return &sealed{it, store.Write{Key: key, Value: value, Keep: it.Keep, AtLeast: it.Kind == entry.Variants}}
}

// signposts returns the entries that lead to a response with Vary: one under the
// base key, and one under the key that the run was for if that proved too short.
func (r *run) signposts(response *sealed) (posts []*sealed) {
	x := r.x
	if response.IsNote() || len(response.Vary) == 0 {
		return nil
	}
	e := entry.Entry{Kind: entry.Variants, Vary: response.Vary, Keep: response.Keep}
	if len(x.vary) > 0 && len(x.vary) < len(response.Vary) {
		posts = append(posts, r.sealAt(x.key[x.baseLen:], e, nil))
	}
	return append(posts, r.sealAt(nil, e, nil))
}

// publish stores a run's result, frees its lock and releases its waiters.
func (r *run) publish(made *sealed) {
	x, c := r.x, r.x.cache
	result := landing{old: x.old, source: reason.Collapsed}
	defer func() {
		if r.flight.land(result); x.renewing != nil {
			x.claim.settle()
		}
	}()
	if made != nil {
		result.item = made.Item
	}
	if made == nil || !made.Valid(&c.log.Index) {
		_ = r.commit()
		return
	}
	results, key := append(r.signposts(made), made), x.redisKey()
	writes := make([]store.Write, 0, 4)
	for _, s := range results {
		writes = append(writes, s.write)
	}
	// A response that can no longer be stored takes its old copy with it.
	outdates := x.old != nil && made.IsNote() && (made.Kind == entry.Response || made.Kind == entry.Pass) &&
		!made.Flags.Has(entry.Personal)
	if outdates {
		writes = append(writes, store.Write{Key: key})
	} else if !made.IsNote() {
		writes = append(writes, store.Write{Key: key.Note()})
	}
	changes := outdates || !made.IsNote() && (!r.revalidated || !made.Flags.Has(entry.NoReuse))
	if r.alone && changes && c.link != nil && !x.redisFailed && c.log.Trusted(c.clock.Now()) {
		r.lease, _ = c.store.TryLock(key) // if another holds it, that one writes
	}
	if errors.Is(r.commit(writes...), locks.ErrLost) {
		return // a newer run may have stored its own
	}
	for _, s := range results {
		x.remember(s.Item)
	}
	if outdates {
		c.memory.Drop(x.old)
	} else if !made.IsNote() {
		c.notes.Drop(c.notes.Get(x.key, made.At))
	}
}

func (r *run) commit(writes ...store.Write) error {
	switch {
	case r.lease == nil:
		return nil
	case r.x.redisFailed:
		r.lease.Abandon()
		return nil
	}
	return r.lease.Commit(writes...)
}
