package values

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/serve"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// keySpace is the size up to which a key costs no allocation.
const keySpace = 256

// Get returns a key's value, or [ErrNotFound], or the error of its load. In a
// cached handler or in a loader, pass the context that it was given or one made
// from it: its result then follows the value. Under gin, c will do.
//
// If ctx ends first, Get returns its error, and the load goes on for others.
func (g *Group[K, V]) Get(ctx context.Context, key K) (V, error) {
	c := g.caller(ctx)
	if it := c.peek(key, g.cache.Engine.Now()); it != nil {
		value, err := g.read(it)
		c.heed(err)
		return value, err
	}
	a := c.fetch([]K{key})[0]
	c.heed(a.err)
	return a.value, a.err
}

// GetMany is [Group.Get] for many keys, and leaves out those that have no value.
// A batch loader is called once with all that are missing, but for those that
// another caller is loading. A loader of single keys is called for up to 16 at
// once. If any key fails, GetMany returns that error alone.
func (g *Group[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	c, now := g.caller(ctx), g.cache.Engine.Now()
	found := make(map[K]V, len(keys))
	var failure error
	take := func(key K, a answer[V]) {
		if a.err == nil {
			found[key] = a.value
		} else if failure == nil && a.failed() {
			failure = a.err
		}
	}
	var missing []K
	missed := map[K]bool{}
	for _, key := range keys {
		if _, twice := found[key]; twice || missed[key] {
			continue
		}
		if it := c.peek(key, now); it != nil {
			take(key, answerOf(g.read(it)))
		} else {
			missing, missed[key] = append(missing, key), true
		}
	}
	if len(missing) > 0 {
		for i, a := range c.fetch(missing) {
			take(missing[i], a)
		}
	}
	if c.heed(failure); failure != nil {
		return nil, failure
	}
	return found, nil
}

// caller is one call of Get or GetMany.
type caller[K comparable, V any] struct {
	*Group[K, V]
	ctx context.Context
	// parent is the run within which the call is made, if any.
	parent *watch.Run
	// sampled is set if its hits are to be verified.
	sampled bool
}

func (g *Group[K, V]) caller(ctx context.Context) caller[K, V] {
	c := caller[K, V]{g, ctx, watch.Within(ctx), false}
	if c.parent != nil && !c.parent.Fill.Of(g.cache.Engine) { // this cache's purges may never reach it
		c.parent.Refuse(reason.Nested)
		c.parent = nil
	}
	if share := g.policy.Verify; share > 0 { // a page that is being verified is only as right as its values
		c.sampled = rand.Float64() < share || c.parent != nil && c.parent.Fill.Trial() && c.parent.Fill.Refreshes()
	}
	return c
}

// peek returns the key's item, if the caller has nothing to wait for or to start.
func (c *caller[K, V]) peek(key K, now clock.Instant) *engine.Item {
	var space [keySpace]byte
	e := c.cache.Engine
	r := e.Peek(c.names.appendKey(space[:0], key), &c.engine, now)
	if r.Kind == engine.None || c.sampled || e.Closed() || len(r.Item.Terms.Asked) > 0 && c.fit(c.ctx, r.Item) != engine.Suits {
		return nil
	}
	c.use(r.Item)
	c.count(&stats.Report{Outcome: outcomeOf[r.Kind], Why: r.Why})
	return r.Item
}

// use makes the result of the run around the caller follow an item.
func (c *caller[K, V]) use(it *engine.Item) {
	if c.parent != nil {
		c.parent.Use(it)
	} else if len(c.cache.TagHeaders) > 0 { // a CDN may keep a response that has bypassed
		serve.TagContext(c.ctx, it.Tags)
	}
}

// heed keeps what is made without a value from being shared, since it may be a makeshift.
func (c *caller[K, V]) heed(err error) {
	if err != nil && c.parent != nil && !errors.Is(err, ErrNotFound) {
		c.parent.Refuse(reason.HandlerError)
	}
}

var outcomeOf = [...]stats.Outcome{
	engine.Hit: stats.Hit, engine.Stale: stats.Stale, engine.Shared: stats.Shared, engine.Failed: stats.Shared, engine.Refused: stats.Refused,
}

// count counts one key as a request.
func (c *caller[K, V]) count(r *stats.Report) {
	c.tally.CountRequest(r)
	if c.cache.Observe != nil {
		c.cache.Observe(watch.Unwatched(c.ctx), stats.Event{Route: c.tally.Name, Report: *r})
	}
}
