package engine

import (
	"container/list"
	"slices"
	"sync"
)

// Limit bounds concurrent fills. A nil Limit allows any number.
type Limit struct {
	free int // guarded by the engine's queue
}

// NewLimit returns a limit of n fills, or nil if n is 0.
func NewLimit(n int) *Limit {
	if n == 0 {
		return nil
	}
	return &Limit{n}
}

func (l *Limit) full() bool { return l.free == 0 }

// queue hands out the slots of all an engine's limits. It serves the newest
// first: in an overload the oldest are about to leave, and a run for them is wasted.
type queue struct {
	mu      sync.Mutex
	tickets list.List // of *ticket, newest first
}

// ticket is a claim to one slot of each of its limits, which it gets all at once.
// A nil ticket needs none. It is safe for concurrent use.
type ticket struct {
	queue *queue
	// ready is closed once it has them. limits does not change after that.
	ready  chan struct{}
	limits []*Limit
	place  *list.Element // nil unless it waits
	holds  bool
}

// issue returns a ticket, which is granted at once if there is room. It needs no
// slot of a limit under which the parent runs.
func (q *queue) issue(parent *Fill, own, common *Limit) *ticket {
	if own == nil && common == nil {
		return nil
	}
	t := &ticket{queue: q, ready: make(chan struct{}), limits: slices.DeleteFunc([]*Limit{own, common}, parent.covers)}
	q.mu.Lock()
	defer q.mu.Unlock()
	t.place = q.tickets.PushFront(t)
	q.admit(t)
	return t
}

// urge tells the queue of a new waiter for the ticket's run. The ticket goes to
// the front, and borrows the slots that the waiter's own run leaves idle.
func (q *queue) urge(t *ticket, parent *Fill) {
	if t == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.place != nil {
		t.limits = slices.DeleteFunc(t.limits, parent.covers)
		q.tickets.MoveToFront(t.place)
		q.admit(t)
	}
}

func (q *queue) admit(t *ticket) {
	if slices.ContainsFunc(t.limits, (*Limit).full) {
		return
	}
	for _, l := range t.limits {
		l.free--
	}
	q.tickets.Remove(t.place)
	t.place, t.holds = nil, true
	close(t.ready)
}

func (t *ticket) granted() bool { return t == nil || isClosed(t.ready) }

// giveBack frees the ticket's slots, or its place. Only the first call counts.
func (t *ticket) giveBack() {
	if t == nil {
		return
	}
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.place != nil {
		q.tickets.Remove(t.place)
		t.place = nil
	}
	if !t.holds {
		return
	}
	t.holds = false
	for _, l := range t.limits {
		l.free++
	}
	hasRoom := func(l *Limit) bool { return !l.full() }
	for place := q.tickets.Front(); place != nil && slices.ContainsFunc(t.limits, hasRoom); {
		waiting := place.Value.(*ticket)
		place = place.Next()
		q.admit(waiting)
	}
}
