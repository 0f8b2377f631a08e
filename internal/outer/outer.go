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
	// TimedOut is set if that writer has given up, so that nothing beneath it may be read.
	TimedOut bool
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
		if l.header >= 0 && l.CanAddr() {
			if l.mutex >= 0 { // it may answer a timeout from another goroutine
				mutex := l.field(l.mutex).Addr().Interface().(*sync.Mutex)
				if v.TimedOut = !mutex.TryLock(); v.TimedOut {
					break
				}
				defer mutex.Unlock()
				if v.TimedOut = l.gaveUp >= 0 && !l.Field(l.gaveUp).IsZero(); v.TimedOut {
					break
				}
			}
			v.uncover(l)
		}
		held = held || l.holds
		v.weigh(l, held, values)
		next = l.Field(l.inner)
	}
	return v
}

func (v *View) uncover(l layer) {
	field := l.field(l.inner)
	if field.Kind() == reflect.Struct {
		field = field.Addr()
	}
	inner, ok := reflect.TypeAssert[http.ResponseWriter](field)
	if !ok || reflect.ValueOf(inner.Header()).Pointer() == l.Field(l.header).Pointer() {
		return
	}
	if v.Hidden == nil {
		v.Hidden = http.Header{}
	}
	for name, lines := range inner.Header() {
		name = http.CanonicalHeaderKey(name)
		v.Hidden[name] = slices.Concat(v.Hidden[name], lines)
	}
}

func (v *View) weigh(l layer, held bool, values iter.Seq[any]) {
	session, changed := l.keepsSession(), func() bool { return true }
	if len(l.references) > 0 || session {
		for value := range values {
			if state := reflect.ValueOf(value); l.reaches(state) {
				v.Tied, session = true, session || namesSession(state.Type().String())
				if state.Type().String() == "*scs.sessionData" { // it says when it will set its cookie
					changed = func() bool {
						status := state.Elem().FieldByName("status")
						return !status.IsValid() || !status.IsZero()
					}
				}
			}
		}
	}
	v.Tied = v.Tied || session
	if earlier := v.Unseen; held && session {
		v.Unseen = func() bool { return changed() || earlier != nil && earlier() }
	}
}
