package link

import (
	"context"
	"errors"
	"runtime"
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
)

var errTimeout = errors.New("redis did not answer within RedisTimeout")

// session is a lane's queue and senders between two outages. The senders of an
// old session may be stuck on dead connections, so none is reused.
type session struct {
	link  *Link
	queue chan *call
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

type call struct {
	cmd  redis.Cmder
	done chan struct{} // nil if nobody waits
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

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
	bounded := s.deadline()
	alone := s.active.Add(1) == 1
	defer s.active.Add(-1)
	var answered bool
	if alone && s.link.obeysContext && ctx.Done() == nil {
		answered = s.direct(bounded, cmd)
	} else {
		answered = s.await(ctx, bounded, cmd)
	}
	switch {
	case answered:
		return nil
	case s.ctx.Err() != nil:
		return ErrUnavailable
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return errTimeout
}

// direct runs cmd on the caller's goroutine, which spares a lone call two hand-overs.
func (s *session) direct(bounded context.Context, cmd redis.Cmder) bool {
	if err := s.link.rdb.Process(bounded, cmd); err != nil && !refused(err) {
		if deadline, _ := bounded.Deadline(); bounded.Err() != nil || !time.Now().Before(deadline) {
			return false
		}
	}
	s.answers.Add(1)
	return true
}

// await queues cmd for a sender, and waits for it while both contexts last.
func (s *session) await(ctx, bounded context.Context, cmd redis.Cmder) bool {
	c := calls.Get().(*call)
	c.cmd = cmd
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
			c.cmd = nil
			calls.Put(c)
			return true
		case <-bounded.Done():
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (s *session) send() {
	batch := make([]*call, 0, maxBatch)
	for s.ctx.Err() == nil {
		select {
		case c := <-s.queue:
			batch = append(batch, c)
		case <-s.ctx.Done():
			return
		}
		// Callers that the last reply woke are about to call again. Letting them
		// run first makes one full pipeline of several short ones.
		if int(s.active.Load()) > 4*(len(s.queue)+1) {
			runtime.Gosched()
		}
		for more := true; more && len(batch) < maxBatch; {
			select {
			case c := <-s.queue:
				batch = append(batch, c)
			default:
				more = false
			}
		}
		s.execute(batch)
		if s.ctx.Err() != nil { // the callers have left, and must not take that for a reply
			return
		}
		s.answers.Add(1)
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
func (s *session) execute(batch []*call) {
	if len(batch) == 1 {
		_ = s.link.rdb.Process(s.ctx, batch[0].cmd)
		return
	}
	pipeline := s.link.rdb.Pipeline()
	for _, c := range batch {
		_ = pipeline.Process(s.ctx, c.cmd)
	}
	_, _ = pipeline.Exec(s.ctx)
}
