package middleware

import (
	"cmp"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/store"
)

// recall looks in this instance's memory: at the response, then at the note.
func (x *exchange) recall() finding {
	found := x.weigh(x.cache.memory.Get(x.key, x.now), reason.Memory)
	if found.use == useNothing {
		found = x.weigh(x.cache.notes.Get(x.key, x.now), reason.Memory)
	}
	return found
}

// reading is the result of one look at Redis, which concurrent requests share.
type reading struct {
	item   *memory.Item
	missed reason.Code
	err    error
}

// read looks at the response in Redis. It takes at most RedisTimeout, so it can
// use the form of singleflight that needs no goroutine and cannot be left.
func (x *exchange) read() finding {
	if !x.online() {
		return finding{}
	}
	readers := &x.cache.crowd.of(x.key).readers
	defer readers.Add(-1)
	var r reading
	if readers.Add(1) == 1 { // most reads are alone, and need not pay for sharing
		r = x.fetch()
	} else {
		shared, _, _ := x.cache.reads.Do(string(x.key), func() (any, error) { return x.fetch(), nil })
		r = shared.(reading)
		x.afterRedis(r.err)
	}
	x.missed = cmp.Or(x.missed, r.missed)
	return x.weigh(r.item, reason.Redis)
}

func (x *exchange) fetch() reading {
	key := x.redisKey()
	value, err := x.cache.store.Get(key)
	x.afterRedis(err)
	it := x.adopt(key, value)
	return reading{it, x.missed, err}
}

// reread looks at the response in Redis, then at the note.
func (x *exchange) reread(key store.Key) finding {
	if !x.online() {
		return finding{}
	}
	value, note, err := x.cache.store.GetWithNote(key)
	x.afterRedis(err)
	found := x.weigh(x.adopt(key, value), reason.Redis)
	if found.use == useNothing {
		found = x.weigh(x.adopt(key.Note(), note), reason.Redis)
	}
	return found
}

// online reports whether the request should use Redis. Without the purge log
// it must not, because an entry there could have been purged.
func (x *exchange) online() bool {
	c := x.cache
	if c.link == nil || x.traits.has(memoryOnly) {
		return false
	}
	if !x.redisFailed && !c.log.Trusted(x.now) {
		x.redisFailed = !c.log.AwaitTrust()
		x.now = c.clock.Now()
	}
	return !x.redisFailed
}

func (x *exchange) afterRedis(err error) {
	x.now = x.cache.clock.Now()
	x.redisFailed = x.redisFailed || err != nil
}

// adopt turns a value that Redis gave at x.now into an item and remembers it.
// It returns nil if there is no value, or none that the purge log vouches for.
func (x *exchange) adopt(key store.Key, value []byte) *memory.Item {
	if len(value) == 0 {
		return nil
	}
	c := x.cache
	// A purge that was heard late counts against the old copy, though the log may clear its value.
	if old := x.old; old != nil && old.StoredAs(value) && old.Valid(&c.log.Index) && !old.Expired() {
		return old // as before nearly every run that replaces one
	}
	it := &memory.Item{Began: clock.LongAgo}
	if it.Decode(string(key), value) != nil {
		x.missed = reason.Unreadable
		return nil
	}
	it.At = min(c.clock.Local(it.Ended), x.now)
	it.Prepare()
	switch f := it.Admit(&c.log.Index); {
	case f.Purged:
		x.missed = reason.Purged
	case f.Unvouched:
		x.missed = reason.Unvouched
	default:
		if c.memory != nil || it.IsNote() { // only a tier needs it
			it.Key = string(x.key)
		}
		x.remember(it)
		return it
	}
	return nil
}

// remember puts an item in memory, unless a later one is there.
func (x *exchange) remember(it *memory.Item) {
	c := x.cache
	tier := c.memory
	if it.IsNote() {
		tier = c.notes
	}
	tier.Put(it, func(old *memory.Item) bool { return old.Supersedes(it) && old.Valid(&c.log.Index) })
	x.learnPublic(it)
}
