package values

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/watch"
)

// answer is what a caller gets for one key.
type answer[V any] struct {
	value V
	err   error
}

func answerOf[V any](value V, err error) answer[V] {
	switch {
	case errors.Is(err, ErrNotFound):
		return answer[V]{err: ErrNotFound}
	case err != nil:
		return answer[V]{err: err}
	}
	return answer[V]{value: value}
}

// failed reports whether the answer leaves open whether the key has a value.
func (a *answer[V]) failed() bool { return a.err != nil && !errors.Is(a.err, ErrNotFound) }

// payload is an item's decoded value, which nobody changes.
type payload[V any] struct {
	value V
	size  int
	// bound is set once a background refresh has turned out to need its caller's values.
	bound atomic.Bool
}

func (p *payload[V]) Size() int { return p.size }

func hasValue(it *engine.Item) bool { return it.Kind == entry.Response && it.Status == http.StatusOK }

func (g *Group[K, V]) decode(it *engine.Item) memory.Payload {
	p, err := g.payloadOf(it)
	if err != nil {
		return nil
	}
	return p
}

// payloadOf decodes the item, unless it has a payload of this group's type.
func (g *Group[K, V]) payloadOf(it *engine.Item) (p *payload[V], err error) {
	if p, decoded := it.Payload.(*payload[V]); decoded {
		return p, nil
	}
	if p = new(payload[V]); hasValue(it) {
		p.size, err = g.codec.Decode(it.Bodies[0], &p.value)
	}
	return p, err
}

// read returns an item's value for one caller.
func (g *Group[K, V]) read(it *engine.Item) (value V, err error) {
	if !hasValue(it) {
		return value, ErrNotFound
	}
	p, err := g.payloadOf(it)
	if err == nil && g.policy.NoCopy {
		return p.value, nil
	}
	if err == nil {
		value, err = g.codec.Copy(&p.value, it.Bodies[0])
	}
	if err != nil {
		return *new(V), fmt.Errorf("corral: cannot copy a value of %q: %w", g.names.group, err)
	}
	return value, nil
}

// describe returns the entry of a value or of its absence, less what only its run knows.
func (g *Group[K, V]) describe(a answer[V]) (e entry.Entry, err error) {
	p := &g.policy
	e = entry.Entry{Kind: entry.Response, Status: http.StatusNotFound, Route: g.tally.Name, Lifetime: p.NotFoundTTL}
	if a.err == nil {
		if e.Status, e.Lifetime = http.StatusOK, p.TTL; p.TTL > 0 && p.Jitter > 0 {
			e.Lifetime += time.Duration(rand.Int64N(int64(p.Jitter)))
		}
		e.Bodies[0], err = g.codec.Encode(a.value, p.MaxValueBytes)
	}
	if e.Lifetime == 0 { // it is fresh for its herd, so that what they make from it can be
		e.Flags, e.Lifetime = entry.Transient, engine.HerdKeep
	} else {
		e.StaleWhileRevalidate, e.StaleIfError = p.StaleWhileRevalidate, p.StaleIfError
	}
	e.Keep = e.Lifetime + max(e.StaleWhileRevalidate, e.StaleIfError)
	return e, err
}

// fit says what an item is to the caller whose context is given.
func (g *Group[K, V]) fit(ctx context.Context, it *engine.Item) engine.Fit {
	if g.policy.Public {
		return engine.Suits
	}
	switch found, personal := g.watched.Find(ctx, it.Terms.Asked), it.Flags.Has(entry.Personal); {
	case found == watch.Unknown:
		return engine.Unsure
	case found == watch.Present && !personal:
		return engine.Personal
	case found == watch.Absent && personal:
		return engine.Irrelevant
	}
	return engine.Suits
}
