package values

import (
	"context"
	"runtime/debug"
	"slices"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// load is one call of the loader, under a fill for each of its keys. It holds
// nothing of its caller's, which may leave before it ends.
type load[K comparable, V any] struct {
	group   *Group[K, V]
	members engine.Batch
	keys    []K
	tags    []string

	ctx    *watch.Run
	cancel context.CancelFunc
	// missed names a context value that the loader asked for and could not be given, if any.
	missed func() string

	// These may be read once run has ended. A key has an item if its result was shared.
	outcomes []outcome[V]
	items    []*engine.Item
	crashed  *crash
	// cutOff is set if the loader may have stopped midway.
	cutOff bool
}

func (f *fetch[K, V]) newLoad(claimed engine.Batch) *load[K, V] {
	n := len(claimed)
	l := &load[K, V]{
		group: f.Group, members: claimed, keys: make([]K, n), tags: make([]string, n),
		outcomes: make([]outcome[V], n), items: make([]*engine.Item, n),
	}
	for i, m := range claimed {
		l.keys[i], l.tags[i] = f.keys[m.Index], f.tags[m.Index]
	}
	return l
}

// begin makes the loader's context.
func (l *load[K, V]) begin(ctx context.Context, missed func() string) {
	ctx, l.cancel = context.WithTimeout(ctx, l.group.policy.FillTimeout)
	l.ctx, l.missed = l.group.watched.Watch(ctx, l.members[0].Fill, ""), missed
}

// runWithin runs a load that ends when its caller's context does.
func (l *load[K, V]) runWithin(ctx context.Context) {
	l.begin(ctx, func() string { return "" })
	l.run()
}

// runDetached runs a load that has no caller.
func (l *load[K, V]) runDetached(values *watch.Detached) {
	l.begin(values, values.Missed)
	l.endAtClose()
	l.run()
}

// await runs the load, and reports whether it has ended. If the caller leaves
// first it goes on for the waiters, unless it has a value that may end with the caller.
func (l *load[K, V]) await(ctx context.Context) (_ *load[K, V], ended bool) {
	if ctx.Done() == nil || !slices.ContainsFunc(l.members, func(m *engine.Member) bool { return !m.Fill.Alone() }) {
		l.runWithin(ctx)
		return l, true
	}
	loan, done := l.group.watched.Lend(ctx), make(chan struct{})
	l.begin(loan, loan.Missed)
	go func() {
		defer close(done)
		defer l.group.cache.Engine.Recover()
		l.run()
	}()
	select {
	case <-done:
		return l, true
	case <-ctx.Done():
	}
	if loan.End() {
		l.endAtClose()
		return l, false
	}
	l.cancel()
	<-done
	return l, l.crashed != nil // a panic still reaches the caller
}

// endAtClose makes a load that has no caller end with the cache.
func (l *load[K, V]) endAtClose() {
	stop := context.AfterFunc(l.group.cache.Engine.Context(), l.cancel)
	context.AfterFunc(l.ctx.Beneath(), func() { stop() })
}

// run calls the loader, and settles and closes the fills, however that ends.
func (l *load[K, V]) run() {
	g, e := l.group, l.group.cache.Engine
	timeout := e.AfterFunc(g.policy.FillTimeout, func() { l.each(func(i int) { l.fail(i, reason.Timeout, nil) }) })
	var answers []answer[V]
	defer func() {
		timeout.Stop()
		if answers == nil {
			l.crashed = &crash{recover()}
			g.cache.Logger.Error("corral: the loader panicked", "route", g.tally.Name, "panic", l.crashed.cause, "stack", string(debug.Stack()))
		}
		l.conclude(answers)
	}()
	answers = g.load(l.ctx, l.keys)
}

func (l *load[K, V]) each(f func(i int)) { l.group.cache.Engine.Each(len(l.members), f) }

// conclude settles the fills. answers is nil if the loader has not returned.
func (l *load[K, V]) conclude(answers []answer[V]) {
	first := l.members[0].Fill
	defer func() {
		for _, m := range l.members {
			m.Fill.Close()
		}
		l.ctx.End()
		l.cancel()
	}()
	first.FreeSlot()
	l.cutOff = answers == nil || l.ctx.Interrupted() != nil
	took, v := l.group.cache.Engine.Now()-first.Began(), l.judge()
	l.each(func(i int) {
		o := &l.outcomes[i]
		if o.err = ErrPanicked; answers != nil {
			o.answer = answers[i]
		}
		l.settle(i, &v)
	})
	l.outcomes[0].Ran, l.outcomes[0].Fill = true, took // one run, however many keys
	for _, name := range v.personal {
		l.group.tally.Advise(l.group.cache.Logger, stats.LoaderValue, name)
	}
}
