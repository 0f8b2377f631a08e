package engine

import (
	"container/list"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// Limit bounds concurrent fills. A nil Limit allows any number.
type Limit struct {
	size int
	free int // guarded by the engine's queue
}

// NewLimit returns a limit of n fills, or nil if n is 0.
func NewLimit(n int) *Limit {
	if n == 0 {
		return nil
	}
	return &Limit{n, n}
}

// Slots returns how many fills of a policy the limits allow at once.
func (e *Engine) Slots(p *Policy) int {
	n := math.MaxInt
	for _, l := range []*Limit{p.Limit, e.limit} {
		if l != nil {
			n = min(n, l.size)
		}
	}
	return n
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
	queue  *queue
	parent *Fill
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
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &ticket{queue: q, parent: parent, ready: make(chan struct{}), limits: slices.DeleteFunc([]*Limit{own, common}, parent.covers)}
	t.place = q.tickets.PushFront(t)
	q.admit(t)
	return t
}

// standing is what the waiters of a run do for its place in the queue.
type standing struct {
	// ticket is nil unless the run has had to queue.
	ticket atomic.Pointer[ticket]
	// lenders are the fills that wait for the run, and leave their slots idle. The queue guards it.
	lenders []*Fill
}

// stand notes that a run has to queue.
func (q *queue) stand(s *standing, t *ticket) {
	s.ticket.Store(t)
	q.urge(s, nil)
}

// urge tells the queue of a new waiter for a run, and of the fill that it asks within, if any.
// The run's ticket goes to the front, and needs no slot that such a fill has.
func (q *queue) urge(s *standing, lender *Fill) {
	if lender == nil && s.ticket.Load().granted() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if lender != nil {
		s.lenders = append(s.lenders, lender)
	}
	if t := s.ticket.Load(); t != nil && t.place != nil {
		for _, lender := range s.lenders {
			t.limits = slices.DeleteFunc(t.limits, lender.covers)
		}
		q.tickets.MoveToFront(t.place)
		q.admit(t)
	}
	// The run may have begun, and a load within it may be waiting for the lender's slot.
	for place := q.tickets.Front(); lender != nil && place != nil; {
		t := place.Value.(*ticket)
		if place = place.Next(); t.parent != nil {
			t.limits = slices.DeleteFunc(t.limits, t.parent.covers)
			q.admit(t)
		}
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
