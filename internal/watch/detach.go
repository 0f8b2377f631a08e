package watch

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
)

// Detached is a request's context for a run that outlives the request. It never
// ends, and holds only what cannot come to be another request's.
type Detached struct {
	context.Context
	// values holds the request's, and nil for those that it was seen to lack.
	values map[any]any
	// withheld names the values that may end with the request.
	withheld map[any]string
	// opaque is set if the request may have values under further keys.
	opaque bool
	missed atomic.Pointer[string]
}

// Detach copies the shared values and plain data of ctx. With all, it leaves
// every other value in reach too.
func (k *Keys) Detach(ctx context.Context, all bool) *Detached {
	return k.detach(ctx, all, func(any) bool { return true })
}

// DetachWanted is Detach for a context that may be a run's, for which a copy counts as a
// read. There it copies only shared values, and those that runs have wanted or Asked for.
func (k *Keys) DetachWanted(ctx context.Context, asked []string) *Detached {
	watched := Of(ctx) != nil
	return k.detach(ctx, false, func(of any) bool {
		key := k.learn(of)
		return !watched || key.shared || key.wanted.Load() || slices.Contains(asked, key.name)
	})
}

func (k *Keys) detach(ctx context.Context, all bool, mayRead func(of any) bool) *Detached {
	d := &Detached{Context: context.Background(), values: map[any]any{}}
	var keys []any
	opaque := walk(ctx, func(key any) { keys = append(keys, key) })
	if all {
		d.Context, opaque = context.WithoutCancel(ctx), false
	}
	d.opaque = opaque
	if opaque {
		for of := range k.known.Load().byKey {
			keys = append(keys, of)
		}
	}
	for _, of := range keys {
		if !mayRead(of) {
			d.opaque = true
		} else if value := ctx.Value(of); all || value == nil || sortOf(value).plain || k.learn(of).portable(value) {
			d.values[of] = ownCopy(value)
		} else {
			if d.withheld == nil {
				d.withheld = map[any]string{}
			}
			d.withheld[of] = k.learn(of).name
		}
	}
	return d
}

// Withholds returns the name of a value that a run has Asked for and that is not carried, or "".
func (d *Detached) Withholds(asked []string) string {
	for _, name := range d.withheld {
		if slices.Contains(asked, name) {
			return name
		}
	}
	return ""
}

// Value is part of context.Context.
func (d *Detached) Value(key any) any {
	if _, own := key.(runKey); own || key == nil || !reflect.TypeOf(key).Comparable() {
		return nil
	}
	if value, known := d.values[key]; known {
		return value
	}
	if d.opaque || d.withheld[key] != "" {
		d.missed.Store(new(Name(key)))
	}
	return d.Context.Value(key)
}

// Missed returns the name of a value that was asked for and that the request
// may have had, or "". The run's result is then not the request's.
func (d *Detached) Missed() string {
	if name := d.missed.Load(); name != nil {
		return *name
	}
	return ""
}
