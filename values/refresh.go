package values

import (
	"context"
	"slices"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// refresh hands a renewal to the background, or else runs it and answers from it.
func (f *fetch[K, V]) refresh(renewal *engine.Renewal) {
	var values *watch.Detached
	defer func() {
		if values == nil {
			renewal.Close()
		}
	}()
	if values = f.detach(renewal.Members); values != nil {
		renewal.Detach(f.fitFor(values))
		go f.refreshInBackground(renewal, values)
		return
	}
	start := time.Now()
	claimed := renewal.Acquire()
	for _, m := range renewal.Members {
		if m.Result.Kind == engine.Hit {
			f.accept(&f.outcomes[m.Index], m.Result)
		}
	}
	if len(claimed) > 0 {
		l := f.newLoad(claimed)
		l.runWithin(f.ctx)
		f.countRefresh(f.ctx, l, start, false)
		f.take(l, true)
	}
}

// detach returns the caller's values for a refresh that outlives it, or nil if
// the loader uses one that may not.
func (f *fetch[K, V]) detach(members engine.Batch) *watch.Detached {
	var asked []string
	for _, m := range members {
		if p, _ := m.Result.Item.Payload.(*payload[V]); p == nil || p.bound.Load() {
			return nil
		}
		asked = append(asked, m.Result.Item.Terms.Asked...)
	}
	slices.Sort(asked)
	asked = slices.Compact(asked)
	values := f.watched.DetachWanted(f.ctx, asked)
	if name := values.Withholds(asked); name != "" {
		f.tally.Advise(f.cache.Logger, stats.BoundLoader, name)
		return nil
	}
	return values
}

// refreshInBackground may use only the group, and the fetch's keys and tags.
func (f *fetch[K, V]) refreshInBackground(renewal *engine.Renewal, values *watch.Detached) {
	defer renewal.Close()
	defer f.cache.Engine.Recover()
	start := time.Now()
	claimed := renewal.Acquire()
	if len(claimed) == 0 {
		return
	}
	l := f.newLoad(claimed)
	l.runDetached(values)
	misled := values.Missed() != "" // before the observer reads them
	for _, m := range claimed {
		if old := m.Fill.Old(); misled && old != nil {
			if p, ok := old.Payload.(*payload[V]); ok {
				p.bound.Store(true)
			}
			old.NextRefresh.Store(0)
		}
	}
	f.countRefresh(values, l, start, true)
}

func (g *Group[K, V]) countRefresh(ctx context.Context, l *load[K, V], start time.Time, background bool) {
	report := &l.outcomes[0].Report
	g.tally.CountRefresh(report, background)
	g.cache.Tell(watch.Unwatched(ctx),
		stats.Event{Kind: stats.RefreshEvent, Route: g.tally.Name, Report: *report, Start: start, Background: background})
}
