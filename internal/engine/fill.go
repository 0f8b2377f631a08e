package engine

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/store"
)

const (
	// passKeep is how long callers skip the wait after results that could not be shared.
	passKeep = 10 * time.Second
	// HerdKeep is how long a result waits for the stragglers of its herd.
	HerdKeep = 5 * time.Second
)

// permit is what a caller must hold to run. Either part may be nil.
type permit struct {
	ticket *ticket
	lease  *store.Lease
}

func (p permit) giveBack() {
	p.ticket.giveBack()
	if p.lease != nil {
		p.lease.Release()
	}
}

// Fill is the permit to run once for a key. It settles once, by Commit, Pass,
// Fail or Close, which frees its lock and releases its waiters. The run may go on
// for its own caller after that, and keeps its slot until FreeSlot or Close.
//
// It is safe for concurrent use, and holds nothing of its caller's.
type Fill struct {
	engine *Engine
	policy *Policy
	place  place
	paths  [2]purge.Subject
	within [2]string
	permit
	flight *flight // nil if nobody waits for the run
	lessons
	staleIfError time.Duration
	began        clock.Instant
	stamp        purge.Stamp
	// trial is set if the result is not to be stored.
	trial bool

	timeout  *time.Timer
	settling sync.Once
	ending   atomic.Pointer[Ending]
	result   atomic.Pointer[Item]
	// lineage is shared by the fills of one run.
	*lineage
}

// Ending is how a fill has settled.
type Ending struct {
	// Why is reason.None for a result that was shared.
	Why    reason.Code
	Failed bool
}

func (s *Search) newFill(p permit, f *flight) *Fill {
	e := s.engine
	fill := &Fill{
		engine: e, policy: s.query.Policy, place: s.place, paths: s.query.Paths, within: s.query.Within,
		lineage: &lineage{parent: s.query.Parent},
		permit:  p, flight: f, lessons: s.lessons, staleIfError: s.query.StaleIfError, began: e.Now(), stamp: e.log.Stamp(),
	}
	fill.redisFailed = s.redisFailed || !e.log.Trusted(fill.began)
	if f != nil {
		f.began.Store(int64(fill.began))
		fill.flights = []*flight{f}
		f.run.Store(fill.lineage)
	}
	return fill
}

// Alone reports whether nobody waits for the run. It then belongs to its caller.
func (f *Fill) Alone() bool { return f.flight == nil }

// Refreshes reports whether the run renews a copy that is still in use.
func (f *Fill) Refreshes() bool { return f.flight != nil && f.flight.refresh }

// Began returns when the permit was given.
func (f *Fill) Began() clock.Instant { return f.began }

// Queued returns how long the caller waited for its slot.
func (f *Fill) Queued() time.Duration { return f.queued }

// Missed returns why no copy would do.
func (f *Fill) Missed() reason.Code {
	if f.redisFailed {
		return reason.RedisDown
	}
	return cmp.Or(f.missed, reason.Cold)
}

// Old returns the copy that the run replaces, if no purge has voided it.
func (f *Fill) Old() *Item { return f.engine.standIn(f.old, f.policy, 0, true) }

// HadCopy reports whether the key had a copy, voided since or not.
func (f *Fill) HadCopy() bool { return f.old != nil }

// StandIn returns the old copy, if it may answer in place of a failure.
func (f *Fill) StandIn() *Item {
	return f.engine.standIn(f.old, f.policy, f.staleIfError, f.Refreshes())
}

// Note returns the latest note on the key, or nil.
func (f *Fill) Note() *Item { return f.note }

// Ending returns how the fill has settled, or nil if it has not.
func (f *Fill) Ending() *Ending { return f.ending.Load() }

// OnTimeout has expire called at FillTimeout, if others may wait for the run.
// That must settle the fill. Only the holder may call OnTimeout, and only once.
func (f *Fill) OnTimeout(expire func()) {
	if !f.Alone() {
		f.timeout = f.engine.AfterFunc(f.policy.FillTimeout, expire)
	}
}

// Show offers the waiters on this instance a result that is still being made.
// They get it as Live, with the payload given. Call it at most once.
func (f *Fill) Show(it *Item) {
	if !f.Alone() {
		it.At, it.Began, it.Since = f.engine.Now(), f.began, f.stamp.Generation
		f.flight.preview = it
		close(f.flight.shown)
	}
}

// Commit settles the fill with a result, and reports whether it was the first to settle it.
func (f *Fill) Commit(r Record) bool {
	return f.settle(Ending{}, func() Record { return r })
}

// Pass settles a fill whose result is for its own caller only. note says to whom
// that matters: its Kind is Pass or Fits, and its flags may be Personal or Transient.
func (f *Fill) Pass(why reason.Code, note entry.Entry) {
	f.settle(Ending{Why: why}, func() Record { return f.sealPass(why, note) })
}

func (f *Fill) sealPass(why reason.Code, note entry.Entry) Record {
	if note.Kind == entry.Fits {
		return f.Seal(note, nil, nil)
	}
	odd, streak := note.Flags.Has(entry.Transient), f.streak(&note)
	// A personal run that nobody waits for keeps a marker up, and begins none.
	if f.Alone() && (odd || note.Flags.Has(entry.Personal) && streak == 1 || f.isMarked()) {
		return Record{}
	}
	note.Reason, note.Streak, note.Keep = why.String(), streak, passKeep
	switch {
	case odd:
		note.Flags, note.Keep = note.Flags|entry.Final.If(f.setback != 0), max(HerdKeep, 2*backoff(streak))
	case streak == 1 && f.old != nil: // the second may be long in coming
		note.Keep = max(passKeep, f.old.At+f.old.Keep-f.engine.Now())
	}
	return f.Seal(note, nil, nil)
}

// isMarked reports whether the key has a marker that needs no renewal yet.
func (f *Fill) isMarked() bool {
	now := f.engine.Now()
	it := f.engine.notes.Get(f.place.Bytes, now)
	return it != nil && isMarker(it) && now-it.At < passKeep/10
}

// streak counts the runs in a row that have ended as the note says.
func (f *Fill) streak(note *entry.Entry) int {
	sort := func(e *entry.Entry) (bool, entry.Flags) {
		return e.Kind == entry.Pass, e.Flags & (entry.Transient | entry.Personal)
	}
	if f.note == nil || f.note.Kind == entry.Fits || f.old != nil && f.old.Ended > f.note.Ended {
		return 1
	}
	passed, flags := sort(&f.note.Entry)
	if passes, own := sort(note); passes != passed || own != flags {
		return 1
	}
	return min(max(f.note.Streak, 1)+1, maxStreak)
}

// Fail settles a fill whose run has failed. describe returns what its waiters
// get, with the values of its variant and any error that cannot cross Redis.
// Its flag Final spares the herd a second try. If it is a note for Pass, they get no failure.
func (f *Fill) Fail(why reason.Code, describe func() (e entry.Entry, variant []byte, local error)) {
	f.settle(Ending{why, true}, func() Record {
		if f.Alone() {
			return Record{}
		}
		e, variant, local := describe()
		if e.Kind == entry.Pass {
			return f.sealPass(why, e)
		}
		e.Kind, e.Reason, e.Flags = entry.Failure, why.String(), e.Flags&entry.Final|entry.Final.If(f.setback != 0)
		e.Streak = f.streak(&e)
		e.Keep = max(HerdKeep, 2*backoff(e.Streak))
		return f.Seal(e, variant, local)
	})
}

// Abandon settles a fill whose result says nothing about its key.
func (f *Fill) Abandon(why reason.Code) {
	f.settle(Ending{Why: why}, func() Record { return Record{} })
}

// settle publishes what result makes, even if that panics. Only the first call
// counts, and a later one returns once that has ended.
func (f *Fill) settle(e Ending, result func() Record) (first bool) {
	f.settling.Do(func() {
		first = true
		f.ending.Store(&e)
		var r Record
		defer func() { f.publish(r) }()
		r = result()
	})
	return first
}

// HasSlot reports whether the run counts against a limit.
func (f *Fill) HasSlot() bool { return f.ticket != nil }

// FreeSlot lets another run start. Only the first call counts.
func (f *Fill) FreeSlot() { f.ticket.giveBack() }

// Close gives back whatever the fill still holds. Only its holder may call it.
func (f *Fill) Close() {
	if f.timeout != nil {
		f.timeout.Stop()
	}
	f.FreeSlot()
	f.Abandon(reason.Unanswered)
}
