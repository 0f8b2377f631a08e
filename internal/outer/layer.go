package outer

import (
	"context"
	"net/http"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/corral/corral/internal/detach"
)

// minToken is the length from which text that a writer shares with the
// request is no coincidence.
const minToken = 8

// layer is the struct behind a writer that wraps another.
type layer struct {
	reflect.Value
	*shape
}

// shape says what a writer's fields are for, by their indexes. -1 means none.
type shape struct {
	inner, mutex, gaveUp int
	headers, texts       []int
	// references are the fields through which it could reach a request's state.
	references []int
	// buffers is set if it has room to hold a body back.
	buffers bool
	// concurrent is set if it has the means to be shared between goroutines.
	concurrent bool
	// named is set if its names speak of a session or a cookie.
	named bool
}

var shapes sync.Map // reflect.Type → *shape

func layerOf(writer reflect.Value) (l layer, wraps bool) {
	if writer.Kind() == reflect.Interface {
		writer = writer.Elem()
	}
	if l.Value = reflect.Indirect(writer); l.Kind() != reflect.Struct {
		return l, false
	}
	s, known := shapes.Load(l.Type())
	if !known {
		s, _ = shapes.LoadOrStore(l.Type(), shapeOf(l.Type()))
	}
	if l.shape = s.(*shape); l.inner >= 0 && !l.CanAddr() { // or its fields could not be read
		copied := reflect.New(l.Type()).Elem()
		copied.Set(l.Value)
		l.Value = copied
	}
	return l, l.inner >= 0
}

func shapeOf(t reflect.Type) *shape {
	s := &shape{inner: -1, mutex: -1, gaveUp: -1, named: namesSession(t.String())}
	for f := range t.Fields() {
		i, kind, name := f.Index[0], f.Type.Kind(), strings.TrimPrefix(f.Type.String(), "*")
		switch {
		case detach.IsWriter(f.Type) || detach.IsWriter(reflect.PointerTo(f.Type)):
			if s.inner < 0 {
				s.inner = i
			}
			continue
		case f.Type == reflect.TypeFor[http.Header]():
			s.headers = append(s.headers, i)
		case f.Type == reflect.TypeFor[sync.Mutex](), f.Type == reflect.TypeFor[sync.RWMutex]():
			s.mutex = i
		case f.Name == "err", (kind == reflect.Bool || f.Type == reflect.TypeFor[atomic.Bool]()) && (f.Name == "timeout" || f.Name == "timedOut"):
			s.gaveUp = i
		case name == "bytes.Buffer", name == "bufio.Writer", name == "strings.Builder":
			s.buffers = true
		case isText(f.Type):
			s.texts, s.buffers = append(s.texts, i), s.buffers || kind == reflect.Slice
		case kind == reflect.Pointer, kind == reflect.Map, kind == reflect.Func, kind == reflect.Interface:
			s.references = append(s.references, i)
		}
		s.concurrent = s.concurrent || kind == reflect.Chan || strings.HasPrefix(name, "sync.") || strings.HasPrefix(name, "atomic.")
		s.named = s.named || namesSession(name) || kind == reflect.String && strings.Contains(strings.ToLower(f.Name), "cookie")
	}
	// An outer policy's writer is shared only with its own timers.
	s.concurrent = s.concurrent && t.String() != "middleware.recorder"
	return s
}

func isText(t reflect.Type) bool {
	return t.Kind() == reflect.String || t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func text(v reflect.Value) string {
	if v.Kind() == reflect.Slice {
		return string(v.Bytes())
	}
	return v.String()
}

func namesSession(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "session") || strings.Contains(name, "cookie") || strings.HasPrefix(name, "scs.")
}

// keepsSession reports whether the layer's type, or one of its hooks, is named for a session or a cookie.
func (l layer) keepsSession() bool {
	return l.named || slices.ContainsFunc(l.references, func(i int) bool { return namesSession(path.Base(hookName(l.Field(i)))) })
}

// hookName returns the full name of the function in a field, or "".
func hookName(field reflect.Value) string {
	if field.Kind() != reflect.Func || field.IsNil() {
		return ""
	}
	return runtime.FuncForPC(field.Pointer()).Name()
}

func (l layer) field(i int) reflect.Value { return detach.Expose(l.Field(i)) }

// owns reports whether the layer has h in a field.
func (l layer) owns(h http.Header) bool {
	return h != nil && slices.ContainsFunc(l.headers, func(i int) bool { return same(l.Field(i), reflect.ValueOf(h)) })
}

// lock returns what keeps the layer from giving up, or nil if that is not known.
func (l layer) lock() sync.Locker {
	if l.mutex < 0 || l.gaveUp < 0 {
		return nil
	}
	return l.field(l.mutex).Addr().Interface().(sync.Locker)
}

// hasGivenUp needs the layer's lock.
func (l layer) hasGivenUp() bool {
	if flag, ok := l.field(l.gaveUp).Addr().Interface().(*atomic.Bool); ok {
		return flag.Load()
	}
	return !l.Field(l.gaveUp).IsZero()
}

// contains reports whether a pointer leads to the layer or to one of its fields.
func (l layer) contains(pointer reflect.Value) bool {
	start := l.Addr().Pointer()
	return start <= pointer.Pointer() && pointer.Pointer()+max(pointer.Type().Elem().Size(), 1) <= start+l.Type().Size()
}

// reaches reports whether the layer holds a pointer or a map that the request
// carries, or could get at one from its own package, by a hook or by the request.
// Behind a held head, a token counts too, and so does a part of the layer itself.
func (l layer) reaches(state reflect.Value, held bool) bool {
	if state.IsValid() && isText(state.Type()) {
		return held && state.Len() >= minToken &&
			slices.ContainsFunc(l.texts, func(i int) bool { return strings.Contains(text(l.Field(i)), text(state)) })
	}
	if kind := state.Kind(); kind != reflect.Pointer && kind != reflect.Map || state.IsNil() || state.Type() == reflect.TypeFor[*http.Server]() {
		return false
	}
	home := state.Type().PkgPath()
	if state.Kind() == reflect.Pointer {
		if held && l.contains(state) {
			return true
		}
		home = state.Type().Elem().PkgPath()
	}
	atHome := home != "" && home == l.Type().PkgPath()
	// Middleware that buffers may save a session itself, once the handler has returned.
	return atHome && (l.named || l.buffers && namesSession(state.Type().String())) || slices.ContainsFunc(l.references, func(i int) bool {
		f := l.Field(i)
		switch {
		case f.IsNil():
			return false
		case f.Kind() == reflect.Func:
			return atHome || strings.HasPrefix(hookName(f), home+".")
		case f.Type() == reflect.TypeFor[*http.Request]() || f.Type().Implements(reflect.TypeFor[context.Context]()):
			return atHome
		case f.Kind() == reflect.Interface:
			f = f.Elem()
		}
		return same(f, state)
	})
}
