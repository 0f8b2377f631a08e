// Package detach prepares a request's state for a run that outlives the request.
// Routers pool their state, so a background run that kept a pointer to it would
// read, or write, the next request's.
package detach

import (
	"context"
	"iter"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"sync"
)

// IsWriter reports whether t is a response writer.
func IsWriter(t reflect.Type) bool { return t.Implements(reflect.TypeFor[http.ResponseWriter]()) }

// Context returns ctx without its cancellation and with copies of the routers'
// pooled values. It fails if a value in ctx is bound to the request's response.
func Context(ctx context.Context) (context.Context, bool) {
	detached := context.WithoutCancel(ctx)
	seen := map[any]bool{}
	for layer := range layers(ctx) {
		key, value, isValue := valueOf(layer)
		switch {
		case !isValue:
			if holdsWriter(layer.Type()) {
				return nil, false
			}
		case seen[key]:
		case Bound(value):
			return nil, false
		default:
			if seen[key] = true; pooled(reflect.TypeOf(value)) {
				detached = context.WithValue(detached, key, copyOf(reflect.ValueOf(value)).Interface())
			}
		}
	}
	return detached, true
}

// Values yields the values that ctx carries.
func Values(ctx context.Context) iter.Seq[any] {
	return func(yield func(any) bool) {
		for layer := range layers(ctx) {
			if _, value, isValue := valueOf(layer); isValue && !yield(value) {
				return
			}
		}
	}
}

// layers yields ctx and the contexts beneath it, because the context package has
// no way to list values.
func layers(ctx context.Context) iter.Seq[reflect.Value] {
	return func(yield func(reflect.Value) bool) {
		for layer := reflect.ValueOf(ctx); layer.IsValid() && yield(layer); {
			layer = parent(layer)
		}
	}
}

func valueOf(layer reflect.Value) (key, value any, ok bool) {
	if layer.Type() != valueLayer {
		return nil, nil, false
	}
	return Expose(layer.Elem().FieldByIndex(keyField.Index)).Interface(), Expose(layer.Elem().FieldByIndex(valueField.Index)).Interface(), true
}

var (
	valueLayer    = reflect.TypeOf(context.WithValue(context.Background(), Site{}, nil))
	keyField, _   = valueLayer.Elem().FieldByName("key")
	valueField, _ = valueLayer.Elem().FieldByName("val")
)

// parent returns the context that a layer wraps, or the zero Value.
func parent(layer reflect.Value) reflect.Value {
	fields := reflect.Indirect(layer)
	if fields.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	for i := range fields.NumField() {
		field := fields.Field(i)
		if field.Type() == reflect.TypeFor[context.Context]() {
			return field.Elem()
		}
		if field.Kind() == reflect.Struct && fields.Type().Field(i).Anonymous {
			if inner := parent(field); inner.IsValid() {
				return inner
			}
		}
	}
	return reflect.Value{}
}

// pooled knows the routers that put pooled parameters in the context, and the
// attributes that go-chi/httplog reads as the request ends. Going by name covers
// all their versions, and links none of them.
func pooled(t reflect.Type) bool {
	return t != nil && (t.String() == "*chi.Context" || t.String() == "httprouter.Params" || t.String() == "*[]slog.Attr")
}

// copyOf copies a slice, or what a pointer leads to and the slices in that.
func copyOf(v reflect.Value) reflect.Value {
	if v.IsNil() {
		return v
	}
	if v.Kind() == reflect.Slice {
		return reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
	}
	fresh := reflect.New(v.Type().Elem())
	fresh.Elem().Set(v.Elem())
	copySlices(fresh.Elem())
	return fresh
}

func copySlices(v reflect.Value) {
	if v.Kind() == reflect.Slice {
		v.Set(copyOf(v))
	} else if v.Kind() == reflect.Struct {
		for _, field := range v.Fields() {
			copySlices(Expose(field))
		}
	}
}

// Expose lifts reflect's ban on an unexported field, which must be addressable.
func Expose(field reflect.Value) reflect.Value {
	if field.CanInterface() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// CopyField copies one field, exported or not, between two structs of one type.
func CopyField[T any](to, from *T, index []int) {
	Expose(reflect.ValueOf(to).Elem().FieldByIndex(index)).Set(Expose(reflect.ValueOf(from).Elem().FieldByIndex(index)))
}

// Bound reports whether a value of v's type ties a handler to its own response:
// it could lead to the response writer, or it is a session whose cookie is set there.
func Bound(v any) bool {
	if v == nil {
		return false
	}
	t := reflect.TypeOf(v)
	library, _, _ := strings.Cut(strings.TrimPrefix(t.String(), "*"), ".")
	return holdsWriter(t) || library == "scs" || library == "sessions"
}

var verdicts sync.Map // reflect.Type → bool

func holdsWriter(t reflect.Type) bool {
	verdict, known := verdicts.Load(t)
	if !known {
		// The server knows all its connections, and belongs to no request.
		verdict = reaches(t, map[reflect.Type]bool{reflect.TypeFor[*http.Server](): true})
		verdicts.Store(t, verdict)
	}
	return verdict.(bool)
}

func reaches(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	if IsWriter(t) {
		return true
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reaches(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if reaches(field.Type, seen) {
				return true
			}
		}
	case reflect.Interface: // such as echo.Context, whose Response method gives the writer
		for method := range t.Methods() {
			if method.Type.NumOut() == 1 && IsWriter(method.Type.Out(0)) {
				return true
			}
		}
	default:
	}
	return false
}

// Site is the call stack at which a handler was wrapped.
type Site [32]uintptr

// Here records the caller's stack.
func Here() (s Site) {
	runtime.Callers(2, s[:])
	return s
}

// AtSetUp reports whether the stack is outside any request. A handler that is
// wrapped anew for each request, as by Echo, may close over pooled state.
func (s *Site) AtSetUp() bool {
	frames := runtime.CallersFrames(s[:])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch {
		case frame.Function == "github.com/gorilla/mux.(*Router).Match":
			return true // wraps for each request, but around the registered handler
		case strings.HasSuffix(frame.Function, ".ServeHTTP"):
			return false
		}
	}
	return s[len(s)-1] == 0
}
