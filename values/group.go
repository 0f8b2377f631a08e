// Package values caches typed values on a [middleware.Cache], with the promises
// that it makes for responses: a fleet runs a loader once, and purged means gone.
//
// A cached response, or another value, that is made from a value follows it: a
// purge of the value reaches them too, with no tags to keep.
//
//	products, err := values.New(cache, "product", values.Policy{TTL: time.Minute}, db.Product)
//	p, err := products.Get(ctx, 42)
//	err = products.Purge(ctx, 42)
package values

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/corral/corral/internal/codec"
	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/serve"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
	"github.com/corral/corral/middleware"
)

// Group is the values of one loader. It is safe for concurrent use.
type Group[K comparable, V any] struct {
	cache  *serve.Cache
	policy Policy
	engine engine.Policy
	names  names[K]
	codec  *codec.Codec[V]
	// load returns a value or an error for each key, in their order.
	load func(context.Context, []K) []answer[V]
	// batched is set if load takes more than one key.
	batched bool

	watched  *watch.Keys
	tally    *stats.Tally
	verifier *serve.Verifier
	// unstorable logs the first value that could not be stored.
	unstorable sync.Once
}

// New returns a group whose values come from load, which returns [ErrNotFound]
// for a key that has none. Groups of one name share values and purges across
// the instances, and count in [middleware.Stats] as the route "values/" + name.
//
// It fails on a bad policy, and names any part of K or V that cannot be stored whole.
func New[K comparable, V any](c *middleware.Cache, name string, p Policy, load func(context.Context, K) (V, error)) (*Group[K, V], error) {
	g, err := newGroup[K, V](c, name, p, load != nil)
	if err != nil {
		return nil, err
	}
	g.load = func(ctx context.Context, keys []K) []answer[V] {
		value, err := load(ctx, keys[0])
		return []answer[V]{answerOf(value, err)}
	}
	return g, nil
}

// NewBatch is [New] for a loader that takes many keys, and leaves out those that
// have no value. Its error, its tags and the values that it reads count for all of them.
func NewBatch[K comparable, V any](c *middleware.Cache, name string, p Policy, load func(context.Context, []K) (map[K]V, error)) (*Group[K, V], error) {
	g, err := newGroup[K, V](c, name, p, load != nil)
	if err != nil {
		return nil, err
	}
	g.batched = true
	g.load = func(ctx context.Context, keys []K) []answer[V] {
		found, err := load(ctx, append([]K(nil), keys...)) // it may sort them
		answers := make([]answer[V], len(keys))
		for i, key := range keys {
			if value, ok := found[key]; ok {
				answers[i] = answerOf(value, err)
			} else {
				answers[i] = answerOf(value, cmp.Or(err, ErrNotFound))
			}
		}
		return answers
	}
	return g, nil
}

func newGroup[K comparable, V any](c *middleware.Cache, name string, p Policy, hasLoader bool) (*Group[K, V], error) {
	if c == nil || !hasLoader {
		return nil, fmt.Errorf("corral: values %q need a cache and a loader; for one process, give middleware.New a nil client", name)
	}
	g := &Group[K, V]{cache: serve.CoreOf(c)}
	var badPolicy, badNames, badValue error
	g.policy, badPolicy = p.normalized()
	g.names, badNames = newNames[K, V](name, g.cache.Version, p)
	if g.codec, badValue = codec.New[V](p.Codec); badValue != nil {
		badValue = fmt.Errorf("%w, and would be lost; change it, give its type MarshalBinary and UnmarshalBinary, or set Policy.Codec", badValue)
	}
	if err := errors.Join(badPolicy, badNames, badValue); err != nil {
		return nil, fmt.Errorf("corral: values %q: %w", name, err)
	}
	g.engine = engine.Policy{
		FillTimeout: g.policy.FillTimeout, RefreshAhead: p.RefreshAhead, StaleIfOffline: p.StaleIfOffline,
		Limit: engine.NewLimit(p.MaxFills), Decode: g.decode,
	}
	g.watched, g.tally = watch.NewKeys(g.cache.Shared), g.cache.Routes.Tally(stats.ValuesPrefix+name)
	g.verifier = g.cache.Verifier(g.tally)
	g.cache.Engine.Follow()
	return g, nil
}

// Purge removes the keys' values from all instances and versions, and with them
// every response and value that was made from one. See [middleware.Cache.Purge].
func (g *Group[K, V]) Purge(ctx context.Context, keys ...K) error {
	return g.purge(ctx, keys, false)
}

// Expire is [Group.Purge], but makes them stale instead, so that
// StaleWhileRevalidate and StaleIfError can still use them.
func (g *Group[K, V]) Expire(ctx context.Context, keys ...K) error {
	return g.purge(ctx, keys, true)
}

func (g *Group[K, V]) purge(ctx context.Context, keys []K, expire bool) error {
	if g.cache.Engine.Closed() {
		return middleware.ErrClosed
	}
	tags := make([]string, len(keys))
	for i, key := range keys {
		tags[i] = g.names.tag(g.names.appendKey(nil, key))
	}
	return g.cache.Purge(ctx, stats.Purged{Tags: tags, Expire: expire})
}
