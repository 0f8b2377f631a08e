package engine

import (
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
)

// judge decides what an item is to this caller, wherever it came from, and takes
// in what it teaches. The source reason.Collapsed means that its run handed it over.
func (s *finder) judge(it *Item, source reason.Code) Result {
	if it == nil {
		return Result{}
	}
	trusted := s.engine.log.Trusted(s.now) // before the purge check, for which it vouches
	valid := s.engine.valid(it, s.query.Policy, s.now)
	if s.renewing != nil {
		return s.judgeNews(it, valid, source)
	}
	overlapped := it.At > s.arrival.at && (s.waited || it.IsNote())
	herd := (source == reason.Collapsed || overlapped) && s.mayShare(it, valid, trusted)
	switch {
	case herd:
	case !valid && it.Lost():
		s.missed = reason.Unvouched
		return Result{}
	case !valid:
		s.missed = reason.Purged
		return Result{}
	case it.IsNote() && (it.Gone(s.now) || it.Kind == entry.Response):
		return Result{}
	}
	switch s.query.Fit(it) {
	case Elsewhere:
		return Result{Kind: Moved, Item: it}
	case Irrelevant:
		return Result{}
	case Unsure:
		s.impatient, s.missed = true, reason.FirstRun
		return Result{}
	case Unsuited:
		return Result{Kind: pass, Item: it}
	case Personal:
		return Result{Kind: pass, Why: reason.Credentials, Item: it}
	case Suits:
	}
	switch {
	case it.Kind != entry.Response:
		return s.judgeNote(it, herd)
	case it.Flags.Has(entry.NoReuse):
		s.keepOld(it)
		return Result{Kind: pass, Item: it}
	case herd:
		return Result{Kind: Shared, Why: reason.Collapsed, Item: it}
	case source == reason.Collapsed:
		source = reason.Memory
	}
	return s.judgeCopy(it, trusted, source)
}

// mayShare reports whether a run that the caller waited for is recent enough for
// it. A purge that came after the caller does not count against it, so a key
// that is purged constantly still answers.
func (s *finder) mayShare(it *Item, valid, trusted bool) bool {
	untouched := valid && !it.Expired()
	if s.arrival.heard || it.Began > s.arrival.oldestRun {
		return untouched || it.Since >= s.arrival.generation
	}
	return untouched && trusted // it cannot tell which purges came before it
}

func (s *finder) judgeCopy(it *Item, trusted bool, source reason.Code) Result {
	r := s.engine.freshness(it, s.query.Policy, s.now, trusted, source)
	if s.query.Amend != nil && r.Why != reason.RedisDown {
		r = s.query.Amend(r, s.now)
	}
	if r.Kind != None {
		return r
	}
	s.missed = r.Why
	s.keepOld(it)
	return Result{}
}

func (s *finder) keepOld(it *Item) {
	if s.old == nil || it.At > s.old.At {
		s.old = it
	}
}

func (s *finder) keepNote(it *Item) {
	if s.note == nil || it.Ended > s.note.Ended {
		s.note = it
	}
}

func (s *finder) judgeNote(it *Item, herd bool) Result {
	s.keepNote(it)
	why := reason.Parse(it.Reason)
	switch {
	case it.Kind == entry.Pass && !it.Flags.Has(entry.Transient) && (herd || isMarker(it)):
		if it.Flags.Has(entry.Personal) {
			why = reason.Credentials
		}
		return Result{Kind: pass, Why: why, Item: it}
	case !herd:
	case it.Kind == entry.LocalFailure:
		s.impatient = true
	case it.Kind == entry.Pass && s.triedTwice(it):
		return Result{Kind: pass, Why: why, Item: it}
	case it.Kind == entry.Failure && (s.triedTwice(it) || s.standIn() != nil):
		return Result{Kind: Failed, Why: why, Item: it}
	case it.Kind != entry.Fits: // a herd tries once more
		s.setback = max(s.setback, it.Ended)
	}
	return Result{}
}

func (s *finder) triedTwice(it *Item) bool {
	return it.Flags.Has(entry.Final) || s.setback != 0 && s.setback < it.Ended
}

// isMarker reports whether a note tells later callers not to wait. One response
// that cannot be shared may be one odd caller's, so that takes a second in a row.
func isMarker(it *Item) bool {
	return it.Kind == entry.Pass && !it.Flags.Has(entry.Transient) && it.Streak != 1
}

// outdates reports whether a note shows that the key's old copy is of no more use.
func outdates(it *Item) bool {
	return it.IsNote() && (it.Kind == entry.Response || isMarker(it) && !it.Flags.Has(entry.Personal))
}

// standIn returns the old copy, if it may answer in place of a failure.
func (s *finder) standIn() *Item {
	return s.engine.standIn(s.old, s.query.Policy, s.query.StaleIfError, s.renewing != nil)
}

func (e *Engine) standIn(old *Item, p *Policy, wished time.Duration, renewing bool) *Item {
	now := e.Now()
	if old == nil || !e.valid(old, p, now) {
		return nil
	}
	window := old.StaleIfError
	if !old.Flags.Has(entry.NoStale) {
		window = max(window, wished)
	}
	if renewing || window > 0 && now < old.StaleAt()+window {
		return old
	}
	return nil
}

func (s *finder) orStandIn(failure Result) Result {
	if old := s.standIn(); old != nil {
		return Result{Stale, reason.StaleIfError, old, failure.Item}
	}
	return failure
}
