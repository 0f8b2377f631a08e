package link

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// senders is how many pipelines a lane has under way. While they are busy,
	// calls gather for the next one; a lone call goes at once.
	senders  = 2
	maxBatch = 256
	maxQueue = 4096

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

// session is a lane's queue and senders between two outages. The senders of an
// old session may be stuck on dead connections, so none is reused.
type session struct {
	queue   chan *call
	ctx     context.Context
	end     context.CancelFunc
	batches atomic.Uint64
}

type call struct {
	cmd   redis.Cmder
	done  chan struct{} // nil if nobody waits
	timer *time.Timer
}

var calls = sync.Pool{New: func() any {
	return &call{done: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
}}

func (n *lane) current() *session {
	n.start.Do(n.open)
	return n.session.Load()
}

func (n *lane) open() {
	s := &session{queue: make(chan *call, maxQueue)}
	s.ctx, s.end = context.WithCancel(n.link.ctx)
	for range senders {
		n.link.spawn(func() { n.send(s) })
	}
	n.session.Store(s)
}

func (n *lane) do(ctx context.Context, key string, cmd redis.Cmder) error {
	s := n.current()
	if s == nil {
		return ErrUnavailable
	}
	batches := s.batches.Load()
	err := s.await(ctx, cmd, n.link)
	if err == nil {
		if err = cmd.Err(); err != nil && !refused(err) {
			n.trip(s, key, err)
		}
	} else if ctx.Err() == nil && s.batches.Load() == batches {
		// A server that answered others meanwhile is slow, not down.
		n.trip(s, key, err)
	}
	return err
}

// await queues cmd and waits for its reply, no longer than the link's timeout.
func (s *session) await(ctx context.Context, cmd redis.Cmder, l *Link) error {
	c := calls.Get().(*call)
	c.cmd = cmd
	c.timer.Reset(l.Timeout)
	queue := s.queue
	select {
	case queue <- c:
		queue = nil
	default:
	}
	for {
		select {
		case queue <- c:
			queue = nil
		case <-c.done:
			c.timer.Stop()
			c.cmd = nil
			calls.Put(c)
			return nil
		case <-c.timer.C:
			return l.timedOut()
		case <-s.ctx.Done():
			return ErrUnavailable
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// post queues cmd without waiting, or drops it if the lane cannot take it.
func (n *lane) post(cmd redis.Cmder) {
	if s := n.current(); s != nil {
		select {
		case s.queue <- &call{cmd: cmd}:
		default:
		}
	}
}

func (n *lane) send(s *session) {
	batch := make([]*call, 0, maxBatch)
	for s.ctx.Err() == nil {
		select {
		case c := <-s.queue:
			batch = append(batch, c)
		case <-s.ctx.Done():
			return
		}
		for more := true; more && len(batch) < maxBatch; {
			select {
			case c := <-s.queue:
				batch = append(batch, c)
			default:
				more = false
			}
		}
		n.execute(s.ctx, batch)
		s.batches.Add(1)
		for _, c := range batch {
			if c.done != nil {
				c.done <- struct{}{}
			}
		}
		clear(batch)
		batch = batch[:0]
	}
}

// execute leaves each command's own result or error in the command.
func (n *lane) execute(ctx context.Context, batch []*call) {
	if len(batch) == 1 {
		_ = n.link.rdb.Process(ctx, batch[0].cmd)
		return
	}
	pipeline := n.link.rdb.Pipeline()
	for _, c := range batch {
		_ = pipeline.Process(ctx, c.cmd)
	}
	_, _ = pipeline.Exec(ctx)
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
	return l.rdb.Exists(ctx, key).Err() == nil && ctx.Err() == nil
}
