// Package outer looks at the response writers between the cache and the server.
// A cookie that one of them sets makes a response private, but a writer may keep
// a header of its own or hold the head back, and a background refresh has none.
// Writers need not say what they wrap, so this goes by their fields.
package outer

import (
	"iter"
	"net/http"
	"reflect"
	"slices"
	"sync"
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
	// Tied is set if a writer may act on what the handler does to the request's values.
	Tied bool
	// Unseen reports whether a session layer may set its cookie after the cache has
	// returned. It is nil unless the head may be held back before it has passed one.
	Unseen func() bool
}

// Look walks from w to the server's writer. values yields what the request carries.
func Look(w http.ResponseWriter, values iter.Seq[any]) (v View) {
	var held bool
	next := reflect.ValueOf(w)
	for range maxLayers {
		l, wraps := layerOf(next)
		if !wraps {
			break
		}
		if l.header >= 0 {
			// It may answer a timeout from another goroutine.
			if !l.CanAddr() || l.concurrent && (l.mutex < 0 || l.gaveUp < 0) {
				break
			}
			if l.concurrent {
				mutex := l.field(l.mutex).Addr().Interface().(*sync.Mutex)
				mutex.Lock()
				defer mutex.Unlock()
				if v.GaveUp = !l.Field(l.gaveUp).IsZero(); v.GaveUp {
					break
				}
			}
			v.uncover(l)
		}
		// A writer's own buffer may be only a copy for a log, unless its name says otherwise.
		v.weigh(l, held || l.holds && namesSession(l.Type().String()), values)
		held, next = held || l.holds, l.Field(l.inner)
	}
	return v
}

func (v *View) uncover(l layer) {
	defer func() { _ = recover() }() // a writer that only captures may wrap nothing
	field := l.field(l.inner)
	if field.Kind() == reflect.Struct {
		field = field.Addr()
	}
	beneath := field.Interface().(http.ResponseWriter).Header()
	if reflect.ValueOf(beneath).Pointer() == l.Field(l.header).Pointer() {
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

func (v *View) weigh(l layer, held bool, values iter.Seq[any]) {
	session := l.keepsSession()
	if !session && len(l.references) == 0 {
		return
	}
	v.Tied = v.Tied || session
	var statuses []reflect.Value // scs's sessions say whether they will set their cookies
	for value := range values {
		if state := reflect.ValueOf(value); l.reaches(state) {
			if v.Tied = true; state.Type().String() == "*scs.sessionData" {
				statuses = append(statuses, state.Elem().FieldByName("status"))
			}
		}
	}
	if earlier := v.Unseen; held && session {
		changed := func(status reflect.Value) bool { return !status.IsValid() || !status.IsZero() }
		v.Unseen = func() bool {
			return statuses == nil || slices.ContainsFunc(statuses, changed) || earlier != nil && earlier()
		}
	}
}
