package values

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/stats"
)

// singleLoads is how many keys of one GetMany a loader of single keys has at once.
const singleLoads = 16

// outcome is how one key was answered.
type outcome[V any] struct {
	answer[V]
	stats.Report
}

// fetch is a caller's search for the keys that memory could not answer at once.
type fetch[K comparable, V any] struct {
	caller[K, V]
	keys []K
	// tags holds each key's identity.
	tags     []string
	outcomes []outcome[V]
}

// fetch answers from copies, from other callers' loads, and from loads of its own.
func (c caller[K, V]) fetch(keys []K) []answer[V] {
	f := &fetch[K, V]{c, keys, make([]string, len(keys)), make([]outcome[V], len(keys))}
	defer func() {
		for i := range f.outcomes {
			c.count(&f.outcomes[i].Report)
		}
	}()
	switch queries := f.queries(); {
	case queries[0].Parent.Loops(queries):
		f.refuse(reason.Nested, ErrCycle)
	case c.ctx.Err() != nil:
		f.refuse(reason.ClientGone, c.ctx.Err())
	case c.batched || len(keys) == 1:
		f.resolve(c.cache.Engine.Batch(c.ctx, queries))
	default:
		f.resolveEach(c.cache.Engine.Batch(c.ctx, queries))
	}
	answers := make([]answer[V], len(keys))
	for i := range answers {
		answers[i] = f.outcomes[i].answer
	}
	return answers
}

func (f *fetch[K, V]) queries() []engine.Query {
	// After Close every caller loads for itself, under a fill that still shows a cycle.
	closed := f.cache.Engine.Closed()
	q := engine.Query{Policy: &f.engine, Fit: f.fitFor(f.ctx), Alone: closed, Unlimited: closed}
	if closed {
		q.Fit = func(*engine.Item) engine.Fit { return engine.Irrelevant }
	}
	if f.parent != nil {
		q.Parent = f.parent.Fill
	}
	queries := make([]engine.Query, len(f.keys))
	for i, key := range f.keys {
		bytes := f.names.appendKey(nil, key)
		f.tags[i] = f.names.tag(bytes)
		own := purge.Tag(f.tags[i]) // as a path it is a subject of the key's notes too
		q.Key, q.Paths = engine.Key{Bytes: bytes, Base: len(bytes)}, [2]purge.Subject{own, own}
		queries[i] = q
	}
	return queries
}

func (g *Group[K, V]) fitFor(ctx context.Context) func(*engine.Item) engine.Fit {
	return func(it *engine.Item) engine.Fit { return g.fit(ctx, it) }
}

func (f *fetch[K, V]) refuse(why reason.Code, err error) {
	for i := range f.outcomes {
		f.outcomes[i] = outcome[V]{answer[V]{err: err}, stats.Report{Outcome: stats.Refused, Why: why}}
	}
}

// resolve answers a batch's keys, and starts the refresh of those that are due.
func (f *fetch[K, V]) resolve(b engine.Batch) {
	for claimed := b.Acquire(); len(claimed) > 0; claimed = b.Acquire() {
		f.take(f.newLoad(claimed).await(f.ctx))
	}
	for _, m := range b {
		o := &f.outcomes[m.Index]
		if o.Wait, o.Waited = m.Waited(); m.Fill == nil {
			f.accept(o, m.Result)
		}
	}
	if renewal := b.TryRefresh(); renewal != nil {
		f.refresh(renewal)
	} else if f.sampled {
		f.verify(b.TryTrial())
	}
}

// resolveEach resolves the keys one by one, on some goroutines whose panics go to the caller.
func (f *fetch[K, V]) resolveEach(b engine.Batch) {
	var next atomic.Int64
	var crashed atomic.Pointer[crash]
	var workers sync.WaitGroup
	for range min(len(b), singleLoads, f.cache.Engine.Slots(&f.engine)) { // more would starve each other in the queue
		workers.Go(func() {
			returned := false
			defer func() {
				if !returned {
					crashed.Store(&crash{recover()})
				}
			}()
			for i := next.Add(1); i <= int64(len(b)) && crashed.Load() == nil; i = next.Add(1) {
				b[i-1].Restart()
				f.resolve(b[i-1 : i])
			}
			returned = true
		})
	}
	workers.Wait()
	crashed.Load().resume()
}

// crash is how a goroutine has ended without returning. Its cause is nil for runtime.Goexit.
type crash struct{ cause any }

// resume ends the present goroutine in the same way, unless c is nil.
func (c *crash) resume() {
	switch {
	case c == nil:
	case c.cause == nil:
		runtime.Goexit()
	default:
		panic(c.cause)
	}
}

// accept answers one key with a result that the caller has not loaded.
func (f *fetch[K, V]) accept(o *outcome[V], r engine.Result) {
	o.Outcome, o.Why = outcomeOf[r.Kind], r.Why
	switch {
	case r.Kind == engine.Failed && r.Item.Err != nil:
		o.answer = answer[V]{err: r.Item.Err}
	case r.Kind == engine.Failed, r.Kind == engine.Refused:
		o.answer = answer[V]{err: errorFor(f.ctx, r.Why)}
	default:
		f.use(r.Item)
		o.answer = answerOf(f.read(r.Item))
	}
}

// take answers keys from the caller's own load. ended is false if the caller has left it.
func (f *fetch[K, V]) take(l *load[K, V], ended bool) {
	unshared := false
	for i, m := range l.members {
		o := &f.outcomes[m.Index]
		if !ended {
			o.Report = stats.Report{Outcome: stats.Miss, Why: reason.ClientGone, Ran: i == 0, Fill: f.cache.Engine.Now() - m.Fill.Began()}
			o.answer = answer[V]{err: f.ctx.Err()}
			continue
		}
		*o = l.outcomes[i]
		switch old := m.Fill.StandIn(); {
		case o.failed() && old != nil:
			f.accept(o, engine.Result{Kind: engine.Stale, Why: reason.StaleIfError, Item: old})
		case l.items[i] != nil:
			f.use(l.items[i])
			o.answer = answerOf(f.read(l.items[i]))
		case f.parent != nil:
			f.parent.Tag(l.tags[i])
			fallthrough
		default:
			unshared = true
		}
	}
	if unshared && f.parent != nil { // no item carries what the load has said of its result
		tags, _ := l.ctx.Tags()
		f.parent.Tag(tags...)
		f.parent.Refuse(l.ctx.Refusal())
		if l.cutOff {
			f.parent.Refuse(reason.HandlerError)
		}
	}
	if unshared {
		l.crashed.resume()
	}
}
