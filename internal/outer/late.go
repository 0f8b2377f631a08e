package outer

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
)

// Late stands for the cookies that outer writers may set after the cache has
// returned, because the head is held back before it reaches them. A nil Late
// means that there are none.
type Late struct {
	possible atomic.Bool
	// statuses are those of scs's sessions, which say whether they will set their cookies.
	statuses []reflect.Value
	// shared are the context's values that such a writer can get at too.
	shared []reflect.Value
}

// Watch returns ctx for the handler. A writer that is not known for a session
// layer may be a mere logger, so it counts only if the handler reads what they share.
func (l *Late) Watch(ctx context.Context) context.Context {
	if l == nil || l.shared == nil {
		return ctx
	}
	return watched{ctx, l}
}

// Possible reports whether the response so far may go with such a cookie.
func (l *Late) Possible() bool {
	changed := func(status reflect.Value) bool { return !status.IsValid() || !status.IsZero() }
	return l != nil && (l.possible.Load() || slices.ContainsFunc(l.statuses, changed))
}

type watched struct {
	context.Context
	late *Late
}

func (w watched) Value(key any) any {
	value := w.Context.Value(key)
	if slices.ContainsFunc(w.late.shared, func(state reflect.Value) bool { return same(reflect.ValueOf(value), state) }) {
		w.late.possible.Store(true)
	}
	return value
}

// same reports whether v is state, which is a pointer, a map or text.
func same(v, state reflect.Value) bool {
	if !v.IsValid() || v.Type() != state.Type() {
		return false
	}
	if v.Kind() == reflect.String {
		return v.String() == state.String()
	}
	return v.Pointer() == state.Pointer()
}
