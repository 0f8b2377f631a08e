package link

import (
	"context"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

const (
	maxBatch = 256
	// maxQueue is more calls than a server answers within the default timeout.
	maxQueue = 1 << 16
	// maxLate is the backlog up to which calls are sent though their callers have
	// given up. A late release still frees its lock.
	maxLate = 4096
)

// batch is calls that came one after another. They share a deadline and a
// wake-up, which spares each of them a select.
type batch struct {
	bounded context.Context
	size    int
	// done is closed when the replies have come, or else when bounded ends.
	done     chan struct{}
	answered bool
	// claim keeps bounded from closing done, and reports whether it came in time.
	claim func() bool
}

// wait reports whether the replies came while the deadline and ctx lasted.
func (b *batch) wait(ctx context.Context) bool {
	if ctx.Done() == nil {
		<-b.done
		return b.answered
	}
	select {
	case <-b.done:
		return b.answered
	case <-ctx.Done():
		return false
	}
}

// load is some batches, and all their commands in order.
type load struct {
	batches []*batch
	cmds    []redis.Cmder
}

// awaited reports whether any caller still waits.
func (l *load) awaited() bool { return l.batches[len(l.batches)-1].bounded.Err() == nil }

// answer wakes the callers who still wait, and empties the load.
func (l *load) answer() {
	for _, b := range l.batches {
		if b.claim() {
			b.answered = true
			close(b.done)
		}
	}
	l.drop(len(l.batches), len(l.cmds))
}

func (l *load) drop(batches, cmds int) {
	l.batches, l.cmds = slices.Delete(l.batches, 0, batches), slices.Delete(l.cmds, 0, cmds)
}

// queue holds the calls that no sender has taken. It is safe for concurrent use.
type queue struct {
	// ready wakes one sender.
	ready chan struct{}

	mu sync.Mutex
	load
}

func newQueue() *queue { return &queue{ready: make(chan struct{}, 1)} }

// add returns the batch that cmds have joined, or nil if the queue is full.
func (q *queue) add(bounded context.Context, cmds ...redis.Cmder) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.cmds) >= maxQueue {
		return nil
	}
	if n := len(q.batches); n == 0 || q.batches[n-1].bounded != bounded || q.batches[n-1].size+len(cmds) > maxBatch {
		b := &batch{bounded: bounded, done: make(chan struct{})}
		b.claim = context.AfterFunc(bounded, func() { close(b.done) })
		q.batches = append(q.batches, b)
		q.wake()
	}
	last := q.batches[len(q.batches)-1]
	q.cmds = append(q.cmds, cmds...)
	last.size += len(cmds)
	return last
}

func (q *queue) wake() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *queue) size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.cmds)
}

// shed drops the dead calls of an overload, behind which new ones would time out too.
func (q *queue) shed() {
	var dead, size int
	for ; len(q.cmds)-size > maxLate && q.batches[dead].bounded.Err() != nil; dead++ {
		size += q.batches[dead].size
	}
	q.drop(dead, size)
}

// moveTo fills an empty load with the oldest batches, up to maxBatch commands.
func (q *queue) moveTo(l *load) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shed()
	var size int
	for _, b := range q.batches {
		if size+b.size > maxBatch {
			q.wake() // another sender may take the rest
			break
		}
		l.batches, size = append(l.batches, b), size+b.size
	}
	l.cmds = append(l.cmds, q.cmds[:size]...)
	q.drop(len(l.batches), size)
}
