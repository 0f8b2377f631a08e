package link

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// senders is how many pipelines a lane has under way. While they are busy,
// calls gather for the next one; a lone call goes at once.
const senders = 2

var (
	errTimeout = errors.New("redis did not answer within RedisTimeout")
	errBusy    = errors.New("too many calls are waiting for redis")
)

// session is a lane's queue and senders between two outages. The senders of an
// old session may be stuck on dead connections, so none is reused.
type session struct {
	link  *Link
	queue *queue
	ctx   context.Context
	end   context.CancelFunc

	active  atomic.Int32
	answers atomic.Uint64
	limit   atomic.Pointer[limit]
}

// limit is a deadline that the calls of a short period share. A timer for each
// call would wake a thread, and so add a quarter to a round trip on loopback.
type limit struct {
	context.Context
	cancel context.CancelFunc // unused: the deadline or the session's end frees it
	made   time.Time
}

// deadline returns a context that ends with the session, or within the timeout.
func (s *session) deadline() context.Context {
	l := s.limit.Load()
	if l == nil || time.Since(l.made) > s.link.Timeout/16 {
		l = &limit{made: time.Now()}
		l.Context, l.cancel = context.WithTimeout(s.ctx, s.link.Timeout)
		s.limit.Store(l)
	}
	return l.Context
}

// call returns nil once cmd holds its reply or its own error.
func (s *session) call(ctx context.Context, cmd redis.Cmder) error {
	s.active.Add(1)
	defer s.active.Add(-1)
	b := s.queue.add(s.deadline(), cmd)
	if b == nil {
		return errBusy
	}
	switch {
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
		s.execute(taken.cmds)
		if s.ctx.Err() != nil { // the callers are leaving, and must not take that for a reply
			return
		}
		s.answers.Add(1)
		taken.answer()
	}
}

// execute leaves each command's own result or error in the command.
func (s *session) execute(cmds []redis.Cmder) {
	if len(cmds) == 1 {
		_ = s.link.rdb.Process(s.ctx, cmds[0])
		return
	}
	pipeline := s.link.rdb.Pipeline()
	_ = pipeline.BatchProcess(s.ctx, cmds...)
	_, _ = pipeline.Exec(s.ctx)
}
