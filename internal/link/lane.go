package link

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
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
	n.start.Do(func() { n.session.Store(newSession(n.link)) })
	return n.session.Load()
}

// works reports whether the server has answered a call lately.
func (n *lane) works() bool {
	s := n.session.Load()
	return s != nil && !s.silentFor(2*silence)
}

func (n *lane) do(ctx context.Context, key string, cmds ...redis.Cmder) error {
	s := n.current()
	if s == nil {
		return ErrUnavailable
	}
	if err := s.call(ctx, cmds); err != nil {
		// One timeout among answers is a spike, which costs only the calls that it caught.
		if errors.Is(err, errTimeout) && s.silentFor(2*n.link.Timeout) {
			n.trip(s, key, err)
		}
		return err
	}
	for _, cmd := range cmds {
		if err := cmd.Err(); failure(err) {
			if !refused(err) {
				n.trip(s, key, err)
			}
			return err
		}
	}
	return cmds[0].Err()
}

// post queues cmd without waiting, or drops it if the lane cannot take it.
func (n *lane) post(cmd redis.Cmder) {
	if s := n.current(); s != nil {
		s.queue.add(s.deadline(), cmd)
	}
}

// trip opens the breaker to new calls. Those under way keep their deadlines.
func (n *lane) trip(s *session, key string, cause error) {
	l := n.link
	if l.ctx.Err() != nil || !n.session.CompareAndSwap(s, nil) {
		return
	}
	time.AfterFunc(l.Timeout, s.end)
	l.down.Add(1)
	l.Log(slog.LevelWarn, "Redis is unreachable; serving without it", "server", n.name, "error", cause)
	l.gap()
	l.spawn(func() {
		if l.probe(key) {
			l.connect(key) // or the first calls would time out while they connect
			l.Log(slog.LevelInfo, "Redis is reachable again", "server", n.name)
			n.session.Store(newSession(l))
			l.down.Add(-1)
			l.gap()
		}
	})
}
