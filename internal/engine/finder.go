package engine

import (
	"cmp"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/store"
)

// finder is the half of a search that looks in memory and in Redis, judges what
// it finds, and remembers what that taught it. It never waits for a run.
type finder struct {
	engine  *Engine
	query   Query
	place   place
	arrival arrival
	// now is kept current across waits and calls to Redis.
	now  clock.Instant
	wait time.Duration
	// waited is set once the caller has waited, and hasRead if Redis has just been read.
	waited, hasRead bool
	// impatient is set if waiting for other instances would not help.
	impatient bool
	// glancing is set if the caller only inspects, so that memory must stay as it is.
	glancing bool
	lessons

	// renewing is the copy that a refresh is to replace.
	renewing   *Item
	background bool
}

// lessons is what a search hands on to its fill.
type lessons struct {
	// old is an expired copy, to revalidate or to stand in for a failure.
	old *Item
	// note is the latest note on the key.
	note *Item
	// missed is why no copy would do.
	missed reason.Code
	// setback is when the first run ended that the caller waited for in vain.
	setback time.Duration
	// queued is the time spent waiting for a slot.
	queued time.Duration
	// redisFailed keeps a caller from losing a second timeout.
	redisFailed bool
}

// recall looks in this instance's memory: at the entry, then at the note.
func (s *finder) recall() Result {
	r := s.judge(s.engine.memory.Get(s.place.Bytes, s.now), reason.Memory)
	if r.Kind == None {
		r = s.judge(s.engine.notes.Get(s.place.Bytes, s.now), reason.Memory)
	}
	return r
}

// reading is the result of one look at Redis.
type reading struct {
	item   *Item
	missed reason.Code
	err    error
}

// read looks at the entry in Redis.
func (s *finder) read() Result {
	it, _ := s.Fetch()
	return s.judge(it, reason.Redis)
}

// Fetch returns the key's item in Redis, whatever its age. Concurrent callers share one read.
func (s *finder) Fetch() (*Item, error) {
	if !s.reachRedis() {
		return nil, s.errOffline()
	}
	shared, _, _ := s.engine.reads.Do(string(s.place.name), func() (any, error) {
		value, err := s.engine.store.Get(s.place.name)
		it, missed := s.adopt(s.place.name, value)
		return reading{it, missed, err}, nil
	})
	r := shared.(reading)
	s.afterRedis(r.err)
	s.missed = cmp.Or(r.missed, s.missed)
	return r.item, r.err
}

// reread looks at the entry in Redis, then at the note.
func (s *finder) reread() Result {
	if !s.reachRedis() {
		return Result{}
	}
	return s.judgeBoth(s.engine.store.GetWithNote(s.place.name))
}

func (s *finder) judgeBoth(value, note []byte, err error) Result {
	it, missed := s.adopt(s.place.name, value)
	noted, _ := s.adopt(s.place.name.Note(), note)
	s.afterRedis(err)
	s.missed = cmp.Or(missed, s.missed)
	r := s.judge(it, reason.Redis)
	if r.Kind == None {
		r = s.judge(noted, reason.Redis)
	}
	return r
}

// reachRedis reports whether the caller may use Redis. Without the purge log it
// must not, because an entry there could have been purged.
func (s *finder) reachRedis() bool {
	log := s.engine.log
	s.redisFailed = s.redisFailed || !log.Trusted(s.now) && !log.AwaitTrust()
	return s.engine.link != nil && !s.redisFailed
}

func (s *finder) errOffline() error {
	if s.engine.link == nil {
		return nil
	}
	return ErrOffline
}

func (s *finder) afterRedis(err error) {
	s.now = s.engine.Now()
	s.redisFailed = s.redisFailed || err != nil
}

// untouched returns the old copy's entry, if that would be judged the same when read again.
// A purge that was heard late counts against the copy, though the log may clear its value.
func (s *finder) untouched() *entry.Entry {
	if !s.place.holds(s.old) || !s.engine.vouched(s.old) || s.old.Expired() {
		return nil
	}
	return &s.old.Entry
}

// adopt turns a value from Redis into an item and remembers it. It returns nil
// if there is no value, and also why if the value is of no use.
func (s *finder) adopt(name store.Key, value []byte) (*Item, reason.Code) {
	e := s.engine
	if len(value) == 0 {
		return nil, reason.None
	}
	if old := s.untouched(); old != nil && old.StoredAs(value) {
		return s.old, reason.None
	}
	it := &Item{Key: string(s.place.Bytes), Began: clock.LongAgo}
	if it.Decode(string(name), value) != nil {
		return nil, reason.Unreadable
	}
	it.At = min(e.clock.Local(it.Ended), e.Now())
	it.Prepare(s.query.Within)
	switch f := it.Admit(&e.log.Index); {
	case f.Purged:
		return nil, reason.Purged
	case f.Unvouched, f.Lost && e.Now() >= f.Contact+s.query.Policy.StaleIfOffline:
		return nil, reason.Unvouched
	}
	if it.Payload = s.query.Policy.Decode(it); it.Payload == nil {
		return nil, reason.Unreadable
	}
	if !s.glancing {
		e.remember(it)
	}
	return it, reason.None
}

// remember puts an item in memory, unless a later one is there.
func (e *Engine) remember(it *Item) {
	tier := e.memory
	if it.IsNote() {
		tier = e.notes
	}
	tier.Put(it, func(old *Item) bool {
		return old.Supersedes(it) && old.Survives(&e.log.Index) && (!old.Lost() || it.Lost())
	})
}
