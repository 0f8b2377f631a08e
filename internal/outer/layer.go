package outer

import (
	"bytes"
	"context"
	"net/http"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/corral/corral/internal/detach"
)

var (
	writerType  = reflect.TypeFor[http.ResponseWriter]()
	contextType = reflect.TypeFor[context.Context]()
	requestType = reflect.TypeFor[*http.Request]()
	serverType  = reflect.TypeFor[*http.Server]()
	bufferType  = reflect.TypeFor[bytes.Buffer]()
)

// layer is the struct behind a writer that wraps another.
type layer struct {
	reflect.Value
	*shape
}

// shape says what a writer's fields are for, by their indexes. -1 means none.
type shape struct {
	inner, header, mutex, gaveUp int
	// references are the fields through which it could reach a request's state.
	references []int
	// holds is set if it has room to hold a response back.
	holds bool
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
	l.shape = s.(*shape)
	return l, l.inner >= 0
}

func shapeOf(t reflect.Type) *shape {
	s := &shape{inner: -1, header: -1, mutex: -1, gaveUp: -1, named: namesSession(t.String())}
	for f := range t.Fields() {
		i, kind := f.Index[0], f.Type.Kind()
		switch {
		case f.Type.Implements(writerType) || reflect.PointerTo(f.Type).Implements(writerType):
			if s.inner < 0 {
				s.inner = i
			}
			continue
		case f.Type == reflect.TypeFor[http.Header]():
			s.header, s.holds = i, true
		case f.Type == reflect.TypeFor[sync.Mutex]():
			s.mutex = i
		case f.Name == "err", kind == reflect.Bool && (f.Name == "timeout" || f.Name == "timedOut"):
			s.gaveUp = i
		case f.Type == bufferType, f.Type == reflect.PointerTo(bufferType), f.Type == reflect.TypeFor[[]byte]():
			s.holds = true
		case kind == reflect.Pointer, kind == reflect.Map, kind == reflect.Func, kind == reflect.Interface:
			s.references = append(s.references, i)
		}
		name := strings.TrimPrefix(f.Type.String(), "*")
		s.concurrent = s.concurrent || kind == reflect.Chan || strings.HasPrefix(name, "sync.") || strings.HasPrefix(name, "atomic.")
		s.named = s.named || namesSession(name) || kind == reflect.String && strings.Contains(strings.ToLower(f.Name), "cookie")
	}
	// An outer policy's writer is shared only with its own timers.
	s.concurrent = s.concurrent && t.String() != "middleware.recorder"
	return s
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

// reaches reports whether the layer holds a pointer or a map that the request
// carries, or could get at one from its own package, by a hook or by the request.
func (l layer) reaches(state reflect.Value) bool {
	if kind := state.Kind(); kind != reflect.Pointer && kind != reflect.Map || state.IsNil() || state.Type() == serverType {
		return false
	}
	home := state.Type().PkgPath()
	if state.Kind() == reflect.Pointer {
		home = state.Type().Elem().PkgPath()
	}
	atHome := home != "" && home == l.Type().PkgPath()
	return l.named && atHome || slices.ContainsFunc(l.references, func(i int) bool {
		f := l.Field(i)
		switch {
		case f.IsNil():
			return false
		case f.Kind() == reflect.Func:
			return atHome || strings.HasPrefix(hookName(f), home+".")
		case f.Type() == requestType || f.Type().Implements(contextType):
			return atHome
		case f.Kind() == reflect.Interface:
			f = f.Elem()
		}
		return f.Type() == state.Type() && f.Pointer() == state.Pointer()
	})
}
