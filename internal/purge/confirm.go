package purge

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"
)

// pending holds the purges of this instance that wait for confirmations.
type pending struct {
	mu      sync.Mutex
	issued  uint64
	tickets map[string]*ticket
}

// ticket is one record's wait. It exists before the record does, because a
// confirmation can overtake the script's reply.
type ticket struct {
	name      string
	confirmed map[string]struct{} // guarded by pending.mu
	news      chan struct{}

	// members says until when each live instance must be waited for.
	members map[string]time.Time
	// Until settled, the members may not be all: wait for as many as were sent
	// the record, or for that time itself if an earlier epoch was lost.
	settled   time.Time
	receivers int
	lost      bool
}

func (p *pending) issue() *ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.issued++
	t := &ticket{name: strconv.FormatUint(p.issued, 36), confirmed: map[string]struct{}{}, news: make(chan struct{}, 1)}
	if p.tickets == nil {
		p.tickets = map[string]*ticket{}
	}
	p.tickets[t.name] = t
	return t
}

func (p *pending) forget(tickets []*ticket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range tickets {
		delete(p.tickets, t.name)
	}
}

// hear handles a confirmation from another instance.
func (p *pending) hear(message string) {
	name, instance, _ := strings.Cut(message, " ")
	p.confirm(name, instance)
}

func (p *pending) confirm(name, instance string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.tickets[name]; t != nil {
		t.confirm(instance)
	}
}

// confirmAll handles the news that an instance has closed.
func (p *pending) confirmAll(instance string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.tickets {
		t.confirm(instance)
	}
}

func (t *ticket) confirm(instance string) {
	t.confirmed[instance] = struct{}{}
	select {
	case t.news <- struct{}{}:
	default:
	}
}

// deadline returns when the wait is over even if nobody else confirms.
func (p *pending) deadline(t *ticket) (deadline time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.lost || len(t.confirmed) < t.receivers {
		deadline = t.settled
	}
	for member, until := range t.members {
		if _, ok := t.confirmed[member]; ok {
			delete(t.members, member)
		} else {
			deadline = latest(deadline, until)
		}
	}
	return deadline
}

func (p *pending) await(ctx context.Context, t *ticket) error {
	for {
		left := time.Until(p.deadline(t))
		if left <= 0 {
			return nil
		}
		select {
		case <-t.news:
		case <-time.After(left):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
