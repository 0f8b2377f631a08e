package purge

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/corral/corral/internal/clock"
)

const buckets = 1 << 13

// Index is what this instance knows of recent purges. It orders them twice:
// by the log's sequence, to judge entries from Redis, and by a generation that
// counts them as they arrive here, to judge runs and entries in this process.
type Index struct {
	size uint64
	// sweep checks every entry in memory, so that none needs the marks about to be dropped.
	sweep func()

	generation atomic.Uint64
	// touched holds the last generation to name any subject of each bucket. It
	// clears most entries without taking the lock.
	touched [buckets]atomic.Uint64
	// lost is the generation of the last loss.
	lost atomic.Uint64

	writing sync.Mutex // held across a sweep, which needs mu
	mu      sync.RWMutex
	epoch   uint64
	head    uint64 // every record up to here has been applied
	recent  span
	older   span
	// floor is where the marks that were dropped ended, and floorAt is when, unless it is 0.
	floor   Stamp
	floorAt clock.Instant
	// losses holds those since the floor, oldest first.
	losses []loss
	former former
}

// former is the epoch before this one, as it was when it was lost. Its entries may still be in Redis.
type former struct {
	loss
	epoch, floor uint64
}

// loss is a point at which purges may have been missed for good.
type loss struct {
	generation uint64
	contact    clock.Instant
}

// span holds the marks of about size purges.
type span struct {
	marks map[Subject]mark
	count uint64
	last  Stamp
}

// mark is the latest purge of one subject.
type mark struct {
	// place is twice its sequence number. A purge that has not reached the log
	// has the odd place after the head.
	place uint64
	// formerPlace is its place in the former epoch, if it was made then.
	formerPlace uint64
	generation  uint64
	at          clock.Instant
}

// Stamp is a point in the history of purges.
type Stamp struct {
	Epoch, Seq, Generation uint64
}

// Finding is what the index has against an entry.
type Finding struct {
	// Generation is how far the finding reaches.
	Generation uint64
	Purged     bool
	// Unvouched is set if the purges that followed the entry are not all known.
	Unvouched bool
	// Lost is set if all that counts against an entry is that the log,
	// or part of it, has been lost. Contact is then this instance's last contact
	// with the log before the first such loss.
	Lost    bool
	Contact clock.Instant
	// StaleAt is when a soft purge expired the entry, or clock.Never.
	StaleAt clock.Instant
}

// Void reports whether the entry must not be used.
func (f Finding) Void() bool { return f.Purged || f.Unvouched || f.Lost }

// Generation returns the number of purges applied so far.
func (x *Index) Generation() uint64 { return x.generation.Load() }

// Stamp returns the present point. A run takes one before its handler starts.
func (x *Index) Stamp() Stamp {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return Stamp{Epoch: x.epoch, Seq: x.head, Generation: x.generation.Load()}
}

func (x *Index) bucket(s Subject) *atomic.Uint64 { return &x.touched[s>>1%buckets] }

// Since judges an entry that was known to be good at a generation.
func (x *Index) Since(generation uint64, subjects []Subject) Finding {
	f := Finding{Generation: x.generation.Load(), StaleAt: clock.Never}
	if x.lost.Load() <= generation && !x.touchedAfter(generation, subjects) {
		return f
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	f.Generation, f.Unvouched = x.generation.Load(), generation < x.floor.Generation
	x.search(&f, subjects, generation, func(m mark) bool { return m.generation > generation })
	if i := slices.IndexFunc(x.losses, func(l loss) bool { return l.generation > generation }); i >= 0 && !f.Void() {
		f.Lost, f.Contact = true, x.losses[i].contact
	}
	return f
}

func (x *Index) touchedAfter(generation uint64, subjects []Subject) bool {
	return slices.ContainsFunc(subjects, func(s Subject) bool { return x.bucket(s).Load() > generation })
}

// LastPurge returns when the latest purge, hard or soft, that names any of the
// subjects was made, or may have been among those forgotten. It returns clock.LongAgo if there is none.
func (x *Index) LastPurge(subjects []Subject) clock.Instant {
	last := clock.LongAgo
	if !x.touchedAfter(0, subjects) {
		return last
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	last = cmp.Or(x.floorAt, last)
	for _, s := range subjects {
		for _, m := range [...]mark{x.mark(s), x.mark(Soft(s))} {
			if m.generation != 0 {
				last = max(last, m.at)
			}
		}
	}
	return last
}

// Admit judges an entry from Redis, whose run began at the given place in the log.
func (x *Index) Admit(epoch, seq uint64, subjects []Subject) Finding {
	x.mu.RLock()
	defer x.mu.RUnlock()
	f := Finding{Generation: x.generation.Load(), StaleAt: clock.Never}
	if old := x.former; epoch != x.epoch && epoch == old.epoch && epoch != 0 {
		f.Unvouched = seq < old.floor
		x.search(&f, subjects, 0, func(m mark) bool { return m.generation >= old.generation || m.formerPlace > 2*seq })
		f.Lost, f.Contact = !f.Void(), old.contact
		return f
	}
	f.Unvouched = epoch != x.epoch || seq < x.floor.Seq || seq+x.size < x.head
	if !f.Unvouched && seq < max(x.recent.last.Seq, x.older.last.Seq) { // or no mark is later
		x.search(&f, subjects, 0, func(m mark) bool { return m.place > 2*seq })
	}
	return f
}

func (x *Index) search(f *Finding, subjects []Subject, after uint64, later func(mark) bool) {
	for _, s := range subjects {
		if x.bucket(s).Load() <= after {
			continue
		}
		if later(x.mark(s)) {
			f.Purged = true
			return
		}
		if m := x.mark(Soft(s)); later(m) {
			f.StaleAt = min(f.StaleAt, m.at)
		}
	}
}

func (x *Index) mark(s Subject) mark {
	if m, ok := x.recent.marks[s]; ok {
		return m
	}
	return x.older.marks[s]
}

// apply takes a record from the log, in any order and any number of times. It
// reports whether the record is of this epoch, and whether earlier ones are missing.
func (x *Index) apply(r record, at clock.Instant) (applied, gap bool) {
	x.update(func() {
		if applied = r.epoch == x.epoch; !applied || r.seq <= x.head {
			return
		}
		for _, s := range r.subjects {
			if x.mark(s).place < 2*r.seq {
				x.put(s, 2*r.seq, at)
			}
		}
		x.lowerFloor(r) // an instance may join in the middle of a record
		if gap = r.follows() > x.head; !gap {
			x.head = r.seq
		}
	})
	return applied, gap
}

// unread returns the place before which records would let the index vouch for more, or 0.
func (x *Index) unread() (epoch, floor uint64) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.floor.Seq+x.size <= x.head {
		return x.epoch, 0
	}
	return x.epoch, x.floor.Seq
}

// applyOld takes the record just beneath the floor. All that has been admitted
// or run since joining came after it, so its marks have the first generation.
func (x *Index) applyOld(r record, at clock.Instant) {
	x.update(func() {
		if r.epoch != x.epoch || !x.lowerFloor(r) {
			return
		}
		if x.older.marks == nil {
			x.older.marks = map[Subject]mark{}
		}
		x.older.last.Seq = max(x.older.last.Seq, r.seq)
		for _, s := range r.subjects {
			marks := x.older.marks
			if _, ok := x.recent.marks[s]; ok {
				marks = x.recent.marks
			}
			m := cmp.Or(marks[s], mark{generation: 1, at: at})
			m.place = max(m.place, 2*r.seq)
			marks[s] = m
			x.bucket(s).CompareAndSwap(0, 1)
		}
	})
}

// lowerFloor puts the floor before a record that reaches up to it, and reports whether it does.
func (x *Index) lowerFloor(r record) bool {
	reaches := r.follows() < x.floor.Seq && x.floor.Seq <= r.seq
	if reaches {
		x.floor.Seq = r.follows()
	}
	return reaches
}

// applyLocal purges on this instance alone.
func (x *Index) applyLocal(subjects []Subject, at clock.Instant) {
	x.update(func() {
		for _, s := range subjects {
			x.put(s, max(x.mark(s).place, 2*x.head+1), at)
		}
	})
}

// skipTo moves to a place in the log without the records before it. That is a
// loss, and contact is when the log was last known whole. It reports whether it moved.
func (x *Index) skipTo(epoch, seq uint64, contact clock.Instant) (moved bool) {
	x.update(func() {
		generation := x.generation.Load() + 1
		if epoch != x.epoch {
			x.former = former{loss{generation, contact}, x.epoch, x.floor.Seq}
			x.epoch, x.floor.Seq = epoch, 0
			x.recent.forgetPlaces()
			x.older.forgetPlaces()
		} else if seq <= x.head {
			return
		}
		x.head, x.floor.Seq = seq, max(x.floor.Seq, seq)
		x.losses = append(x.losses, loss{generation, contact})
		x.recent.count++
		x.recent.last.Generation = generation
		x.lost.Store(generation)
		moved = true
	})
	return moved
}

// forgetPlaces keeps the marks of an epoch that has ended from counting against the next one's entries.
func (s *span) forgetPlaces() {
	s.last.Seq = 0
	for subject, m := range s.marks {
		m.place, m.formerPlace = 0, m.place
		s.marks[subject] = m
	}
}

// put must be called within update, which makes the new generation public.
func (x *Index) put(s Subject, place uint64, at clock.Instant) {
	if x.recent.marks == nil {
		x.recent.marks = map[Subject]mark{}
	}
	generation := x.generation.Load() + 1
	x.recent.marks[s] = mark{place: place, generation: generation, at: at}
	x.recent.count++
	x.recent.last = Stamp{Seq: max(x.recent.last.Seq, (place+1)/2), Generation: generation}
	x.bucket(s).Store(generation)
}

// update makes one change, and then drops the older marks if the recent ones fill a span.
func (x *Index) update(change func()) {
	x.writing.Lock()
	defer x.writing.Unlock()
	x.mu.Lock()
	change()
	x.generation.Store(max(x.generation.Load(), x.recent.last.Generation))
	x.mu.Unlock()
	if x.recent.count < x.size {
		return
	}
	x.sweep()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.floor = Stamp{Seq: max(x.floor.Seq, x.older.last.Seq), Generation: max(x.floor.Generation, x.older.last.Generation)}
	for _, m := range x.older.marks {
		x.floorAt = max(x.floorAt, m.at)
	}
	x.older, x.recent, x.former = x.recent, span{}, former{} // its marks may be among those dropped
	x.losses = slices.DeleteFunc(x.losses, func(l loss) bool { return l.generation <= x.floor.Generation })
}
