// Package watch sees which context values a handler reads, so that its result
// is shared only if it has not looked at who is asking. It also carries the
// values that are safe to a run which outlives its request.
package watch

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
)

// maxKeys bounds what one route learns. A run that asks for more is not shared.
const maxKeys = 256

// Keys holds the context keys that one route's runs have asked for in this
// process. An entry can only name them, and a key cannot be made from its name.
// It is safe for concurrent use.
type Keys struct {
	shared   *Shared
	learning sync.Mutex
	known    atomic.Pointer[table] // replaced, never changed
}

type table struct {
	byKey  map[any]*key
	byName map[string][]*key
}

type key struct {
	key    any
	name   string
	shared bool
	// vague is set if other keys may have the same name.
	vague bool
	// learnt is false for a key that the table cannot hold.
	learnt bool
	// wanted is set once a run has asked for it.
	wanted atomic.Bool
}

// NewKeys returns a route's keys, of which none is known yet.
func NewKeys(shared *Shared) *Keys {
	k := &Keys{shared: shared}
	k.known.Store(&table{map[any]*key{}, map[string][]*key{}})
	return k
}

func isComparable(value any) bool { return value != nil && reflect.ValueOf(value).Comparable() }

func (k *Keys) describe(of any) *key {
	name := Name(of)
	v := reflect.ValueOf(of)
	vague := v.Kind() == reflect.Pointer || v.Kind() == reflect.Struct && v.NumField() > 0
	return &key{key: of, name: name, vague: vague, shared: k.shared.named(name) || isComparable(of) && k.shared.keys[of]}
}

func (k *Keys) learn(of any) *key {
	if of == nil || !reflect.TypeOf(of).Comparable() {
		return k.describe(of)
	}
	if known := k.known.Load().byKey[of]; known != nil {
		return known
	}
	k.learning.Lock()
	defer k.learning.Unlock()
	old, fresh := k.known.Load(), k.describe(of)
	if known := old.byKey[of]; known != nil {
		return known
	}
	if len(old.byKey) < maxKeys {
		fresh.learnt = true
		next := &table{maps.Clone(old.byKey), maps.Clone(old.byName)}
		next.byKey[of], next.byName[fresh.name] = fresh, append(slices.Clip(old.byName[fresh.name]), fresh)
		k.known.Store(next)
	}
	return fresh
}

// personal reports whether a value under the key may say something about the client.
func (k *key) personal(value any) bool { return value != nil && !k.shared && !sortOf(value).logger }

// portable reports whether a value under the key may go to a run that outlives its request.
func (k *key) portable(value any) bool { return !k.personal(value) || sortOf(value).plain }

// Presence says whether a context has any of some values.
type Presence uint8

// The answers.
const (
	Absent Presence = iota
	Present
	// Unknown means that this process has yet to see one of the keys, and the context may hide it.
	Unknown
)

// Find looks in ctx for a personal value under the names that a run has Asked.
// It allocates nothing.
func (k *Keys) Find(ctx context.Context, asked []string) Presence {
	unknown, vague, nth := false, false, 0
	for i, name := range asked {
		nth++
		if i == 0 || name != asked[i-1] {
			nth = 1
		}
		keys := k.known.Load().byName[name]
		if slices.ContainsFunc(keys, func(key *key) bool { return key.personal(ctx.Value(key.key)) }) {
			return Present
		}
		unknown = unknown || len(keys) < nth
		vague = vague || len(keys) > 0 && keys[0].vague
	}
	if !unknown && !vague {
		return Absent
	}
	// Where ctx can list its keys, their names will do.
	present := false
	opaque := walk(ctx, func(of any) {
		key := k.learn(of)
		present = present || slices.Contains(asked, key.name) && key.personal(ctx.Value(of))
	})
	switch {
	case present:
		return Present
	case opaque && unknown:
		return Unknown
	}
	return Absent
}

// Loose holds the values that a framework keeps outside the context, where reads cannot be seen.
type Loose struct {
	ByName map[string]any
	ByKey  map[any]any
}

// Personal calls visit with the name of each value that is not shared, and
// whether it may go to a run that outlives its request. It allocates nothing.
func (k *Keys) Personal(values Loose, visit func(name string, portable bool)) {
	each := func(key *key, value any) {
		if key.personal(value) {
			visit(key.name, key.portable(value))
		}
	}
	for name, value := range values.ByName {
		each(&key{name: name, shared: k.shared.named(name)}, value)
	}
	for of, value := range values.ByKey {
		if name, plain := of.(string); plain {
			each(&key{name: name, shared: k.shared.named(name)}, value)
		} else {
			each(k.learn(of), value)
		}
	}
}
