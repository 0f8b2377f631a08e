package engine

import "github.com/corral/corral/internal/reason"

// Glance is [Search.Acquire] as far as that goes without a lock, a slot or a
// wait, and it leaves memory as it is. Where Acquire would run, it returns None
// and why, with any old copy. Where it would wait for a
// run here, it returns Shared without an item.
func (s *Search) Glance() Result {
	s.glancing = true
	r := s.recall()
	if r.Kind == None {
		r = s.reread()
	}
	switch {
	case r.Kind == None && !s.query.Alone && s.engine.flights.filling(s.place.Bytes):
		return Result{Kind: Shared, Why: reason.Collapsed}
	case r.Kind == None, r.Kind == pass && r.Why == reason.None:
		return Result{Why: s.newFill(permit{}, nil).Missed(), Item: s.old}
	case r.Kind == pass:
		return Result{Why: r.Why}
	}
	return r
}

// LastNote returns the latest that is known of how a run for the key ended,
// whomever that concerns and however old it is. It is nil if that run's result was stored.
func (s *Search) LastNote() *Item {
	note := s.engine.notes.Get(s.place.Bytes, s.now)
	if note == nil || s.note != nil && s.note.Ended > note.Ended {
		note = s.note
	}
	if note == nil || s.old != nil && s.old.Ended > note.Ended {
		return nil
	}
	return note
}

// Stored returns the key's item in Redis, whatever its age, and leaves memory as it is.
func (s *Search) Stored() (*Item, error) {
	s.glancing = true
	return s.Fetch()
}
