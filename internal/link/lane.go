package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	probeInterval = 200 * time.Millisecond
	// maxProbes bounds the probes that a silent server can leave hanging.
	maxProbes = 8
)

// lane carries the calls to one server, and is that server's circuit breaker.
// The breaker probes by itself, so that no request pays for the trial.
type lane struct {
	link    *Link
	name    string
	start   sync.Once
	session atomic.Pointer[session] // nil while the breaker is open
}

func (n *lane) current() *session {
	n.start.Do(n.open)
	return n.session.Load()
}

func (n *lane) open() {
	s := &session{link: n.link, queue: newQueue()}
	s.ctx, s.end = context.WithCancel(n.link.ctx)
	for range senders {
		n.link.spawn(s.send)
	}
	n.session.Store(s)
}

func (n *lane) do(ctx context.Context, key string, cmd redis.Cmder) error {
	s := n.current()
	if s == nil {
		return ErrUnavailable
	}
	answers := s.answers.Load()
	err := s.call(ctx, cmd)
	if err == nil {
		if err = cmd.Err(); err != nil && !refused(err) {
			n.trip(s, key, err)
		}
	} else if errors.Is(err, errTimeout) && s.answers.Load() == answers {
		// A server that answered others meanwhile is slow, not down.
		n.trip(s, key, err)
	}
	return err
}

// post queues cmd without waiting, or drops it if the lane cannot take it.
func (n *lane) post(cmd redis.Cmder) {
	if s := n.current(); s != nil {
		s.queue.add(s.deadline(), cmd)
	}
}

// trip opens the breaker, and releases every call that waits on the session.
func (n *lane) trip(s *session, key string, cause error) {
	l := n.link
	if l.ctx.Err() != nil || !n.session.CompareAndSwap(s, nil) {
		return
	}
	s.end()
	l.down.Add(1)
	l.Logger.Warn("corral: Redis is unreachable; serving without it", "server", n.name, "error", cause)
	l.gap()
	l.spawn(func() {
		if n.probe(key) {
			l.Logger.Info("corral: Redis is reachable again", "server", n.name)
			l.down.Add(-1)
			n.open()
			l.gap()
		}
	})
}

// probe returns true once the server that holds key answers, and false at Close.
func (n *lane) probe(key string) bool {
	l := n.link
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	answers := make(chan bool, maxProbes)
	tick := time.NewTicker(probeInterval)
	defer tick.Stop()
	for pending := 0; ; {
		if pending < maxProbes {
			pending++
			l.spawn(func() { answers <- l.answers(ctx, key) })
		}
		for waiting := true; waiting; {
			select {
			case ok := <-answers:
				if pending--; ok {
					return true
				}
			case <-tick.C:
				waiting = false
			case <-ctx.Done():
				return false
			}
		}
	}
}

// answers reports whether the server is quick enough to be worth calling again.
func (l *Link) answers(ctx context.Context, key string) bool {
	if l.cluster != nil {
		l.cluster.ReloadState(ctx) // the key may have a new primary
	}
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	return l.accepts(ctx) && l.rdb.Exists(ctx, key).Err() == nil && ctx.Err() == nil
}

// accepts reports whether a single server takes connections. It dials past the
// client's pool, which would log every failure for as long as an outage lasts.
func (l *Link) accepts(ctx context.Context) bool {
	if l.single == nil {
		return true
	}
	o := l.single.Options()
	conn, err := o.Dialer(ctx, o.Network, o.Addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
