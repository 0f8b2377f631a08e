// Package outer looks at the response writers between the cache and the server.
// A cookie that one of them sets makes a response private, but a writer may keep
// a header of its own or hold the head back, and a background refresh has none.
// Writers need not say what they wrap, so this goes by their fields.
package outer

import (
	"context"
	"iter"
	"net/http"
	"reflect"
	"slices"

	"github.com/corral/corral/internal/detach"
)

// maxLayers ends the walk through writers that refer to each other.
const maxLayers = 32

// View is what the writers beneath one show.
type View struct {
	// Hidden is a copy of the fields that were set outside a writer with a header
	// of its own, such as http.TimeoutHandler's. It is nil if there is no such writer.
	Hidden http.Header
	// GaveUp is set if that writer no longer waits for the handler, so that
	// nothing beneath it may be read.
	GaveUp bool
	// Tied is set if a writer may act on what the handler does with the request's values.
	Tied bool
	Late *Late
}

// Keeper is a framework that keeps values for a request outside its context.
type Keeper interface {
	Values() iter.Seq[any]
}

// Look walks from w to the server's writer. ctx and keeper, which may be nil,
// hold the request's values.
func Look(ctx context.Context, keeper Keeper, w http.ResponseWriter) (v View) {
	var held bool
	next := reflect.ValueOf(w)
	for range maxLayers {
		l, wraps := layerOf(next)
		if !wraps {
			break
		}
		hides := l.headers != nil && l.owns(headerOf(l.Value))
		if hides {
			// It may answer a timeout from another goroutine.
			if l.concurrent {
				lock := l.lock()
				if lock == nil {
					v.Tied = true
					v.late().possible.Store(true)
					break
				}
				lock.Lock()
				defer lock.Unlock()
				if v.GaveUp = l.hasGivenUp(); v.GaveUp {
					break
				}
			}
			v.uncover(l)
		}
		v.weigh(ctx, keeper, l, held)
		held, next = held || hides || l.buffers, l.field(l.inner)
	}
	return v
}

func (v *View) late() *Late {
	if v.Late == nil {
		v.Late = &Late{}
	}
	return v.Late
}

func headerOf(writer reflect.Value) http.Header {
	defer func() { _ = recover() }() // a writer that only captures may wrap nothing
	if writer.Kind() == reflect.Struct {
		writer = writer.Addr()
	}
	return writer.Interface().(http.ResponseWriter).Header()
}

// uncover notes the header beneath a layer that has its own.
func (v *View) uncover(l layer) {
	beneath := headerOf(l.field(l.inner))
	if beneath == nil || l.owns(beneath) {
		return
	}
	if v.Hidden == nil {
		v.Hidden = http.Header{}
	}
	for name, lines := range beneath {
		name = http.CanonicalHeaderKey(name)
		v.Hidden[name] = slices.Concat(v.Hidden[name], lines)
	}
}

// weigh notes what a layer shares with the handler. held is set if the head may
// not reach the layer while the cache runs.
func (v *View) weigh(ctx context.Context, keeper Keeper, l layer, held bool) {
	session := l.keepsSession()
	if !session && !held && !l.buffers && l.references == nil {
		return
	}
	// A writer's own buffer may be only a copy for a log, unless a name says otherwise.
	late := func(t reflect.Type) bool { return held || l.buffers && namesSession(t.String()) }
	v.Tied = v.Tied || session
	var statuses []reflect.Value
	for value := range detach.Values(ctx) {
		switch state := reflect.ValueOf(value); {
		case !l.reaches(state, held):
			continue
		case state.Type().String() == "*scs.sessionData":
			statuses = append(statuses, state.Elem().FieldByName("status"))
		case late(state.Type()):
			v.late().shared = append(v.late().shared, state)
		}
		v.Tied = true
	}
	if keeper != nil {
		for _, value := range slices.Collect(keeper.Values()) { // a loop over the function would move every View to the heap
			if state := reflect.ValueOf(value); l.reaches(state, held) {
				if v.Tied = true; late(state.Type()) { // nothing shows whether the handler reads it
					v.late().possible.Store(true)
				}
			}
		}
	}
	if session && late(l.Type()) {
		if v.late().statuses = append(v.late().statuses, statuses...); statuses == nil {
			v.Late.possible.Store(true)
		}
	}
}
