package link

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// senders is how many pipelines a lane has under way. While they are busy,
	// calls gather for the next one; a lone call goes at once.
	senders = 2
	// A deadline is counted in this many steps.
	steps = 4
)

var (
	errTimeout = errors.New("redis did not answer within RedisTimeout")
	errBusy    = errors.New("too many calls are waiting for redis")
)

// session is a lane's queue and senders between two outages. The senders of an
// old session may be stuck on dead connections, so none is reused.
type session struct {
	link      *Link
	queue     *queue
	transfers chan struct{} // holds a token for each one under way
	ctx       context.Context
	end       context.CancelFunc

	active   atomic.Int32
	answered atomic.Pointer[time.Time] // when a call was last answered in time
	limit    atomic.Pointer[limit]
}

func newSession(l *Link) *session {
	s := &session{link: l, queue: newQueue(), transfers: make(chan struct{}, maxTransfers)}
	s.ctx, s.end = context.WithCancel(l.ctx)
	for range senders {
		l.spawn(s.send)
	}
	return s
}

// silentFor reports whether no call has been answered in time for d.
func (s *session) silentFor(d time.Duration) bool {
	last := s.answered.Load()
	return last == nil || time.Since(*last) >= d
}

// limit is a deadline that the calls of a short period share. A timer for each
// call would wake a thread, and so add a quarter to a round trip on loopback.
type limit struct {
	context.Context
	cancel context.CancelFunc
	made   time.Time
}

// countDown cancels the limit after n steps. Each begins when the last has
// ended, so a pause of this process uses up only one, and is not blamed on Redis.
func (l *limit) countDown(n int, step time.Duration) {
	if n == 0 || l.Err() != nil {
		l.cancel()
		return
	}
	time.AfterFunc(step, func() { l.countDown(n-1, step) })
}

// deadline returns a context that ends with the session, or within the timeout.
func (s *session) deadline() context.Context {
	l := s.limit.Load()
	if l == nil || time.Since(l.made) > s.link.Timeout/16 {
		l = &limit{made: time.Now()}
		l.Context, l.cancel = context.WithCancel(s.ctx)
		l.countDown(steps, s.link.Timeout/steps)
		s.limit.Store(l)
	}
	return l.Context
}

// call returns nil once each command holds its reply or its own error.
func (s *session) call(ctx context.Context, cmds []redis.Cmder) error {
	s.active.Add(1)
	defer s.active.Add(-1)
	b := s.queue.add(s.deadline(), cmds...)
	switch {
	case b == nil:
		return errBusy
	case b.wait(ctx):
		return nil
	case s.ctx.Err() != nil:
		return ErrUnavailable
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return errTimeout
}

func (s *session) send() {
	var taken load
	for {
		select {
		case <-s.queue.ready:
		case <-s.ctx.Done():
			return
		}
		// Callers that the last reply woke are about to call again. Letting them
		// run first makes one full pipeline of several short ones.
		if int(s.active.Load()) > 4*s.queue.size() {
			runtime.Gosched()
		}
		if s.queue.moveTo(&taken); len(taken.cmds) == 0 {
			continue
		}
		s.link.execute(s.ctx, s.link.rdb, taken.cmds...)
		if s.ctx.Err() != nil { // the callers are leaving, and must not take that for a reply
			return
		}
		if taken.awaited() {
			now := time.Now()
			s.answered.Store(&now)
		}
		taken.answer()
	}
}

// execute leaves each command's own result or error in the command.
func (l *Link) execute(ctx context.Context, rdb redis.UniversalClient, cmds ...redis.Cmder) {
	err := l.Guard(func() error {
		if len(cmds) == 1 {
			return rdb.Process(ctx, cmds[0])
		}
		pipeline := rdb.Pipeline()
		for _, cmd := range cmds {
			_ = pipeline.Process(ctx, cmd) // it only queues
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
	if err == nil || refused(err) && slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
		return
	}
	for _, cmd := range cmds { // a hook that fails or panics leaves them looking answered
		cmd.SetErr(err)
	}
}
