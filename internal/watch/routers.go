package watch

import (
	"context"
	"log/slog"
	"net/http"
	"reflect"
	"runtime"
	"strings"
)

// This file is all that corral knows of other routers and loggers. It goes by their import
// paths, which covers all their versions and links none of them.
const (
	chiContext       = "github.com/go-chi/chi.Context"
	chiKey           = "github.com/go-chi/chi.contextKey(RouteContext)"
	httprouterParams = "github.com/julienschmidt/httprouter.Params"
	ginKey           = "_gin-gonic/gin/contextkey"
	zerologLogger    = "github.com/rs/zerolog.Logger"
	gorillaMatch     = "github.com/gorilla/mux.(*Router).Match"
)

// isPooled reports whether a value is a router's pooled parameters, or what a
// handler adds to without a lock, and an access log reads as the request ends.
func isPooled(t reflect.Type) bool {
	return typeName(t) == chiContext || typeName(t) == httprouterParams || t == reflect.TypeFor[*[]slog.Attr]() ||
		t.Kind() == reflect.Pointer && typeName(t) == zerologLogger
}

// ownCopy returns a shared value, or a copy of it if it is pooled.
func ownCopy(value any) any {
	if value == nil || !sortOf(value).pooled {
		return value
	}
	return copyOf(reflect.ValueOf(value)).Interface()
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
			copySlices(expose(field))
		}
	}
}

// Chi reaches the route pattern that chi keeps in a request's context. A nil Chi finds none.
type Chi struct {
	key      any
	patterns []int
}

// FindChi returns nil unless ctx has come through chi.
func FindChi(ctx context.Context) (found *Chi) {
	walk(ctx, func(key any) {
		if Name(key) != chiKey {
			return
		}
		if t := reflect.TypeOf(ctx.Value(key)); t != nil && t.Kind() == reflect.Pointer && typeName(t) == chiContext {
			if field, _ := t.Elem().FieldByName("RoutePatterns"); field.Type == reflect.TypeFor[[]string]() {
				found = &Chi{key, field.Index}
			}
		}
	})
	return found
}

type patterned interface{ RoutePattern() string }

func (c *Chi) in(ctx context.Context) patterned {
	if c == nil {
		return nil
	}
	route, _ := ctx.Value(c.key).(patterned)
	return route
}

// Pattern returns the pattern that chi has matched so far, or "".
func (c *Chi) Pattern(ctx context.Context) string {
	if route := c.in(ctx); route != nil {
		return route.RoutePattern()
	}
	return ""
}

// SetPattern makes it seem that chi has matched the pattern.
func (c *Chi) SetPattern(ctx context.Context, pattern string) {
	if route := reflect.ValueOf(c.in(ctx)); route.IsValid() && !route.IsNil() {
		patterns := route.Elem().FieldByIndex(c.patterns).Addr().Interface().(*[]string)
		*patterns = append((*patterns)[:0], pattern)
	}
}

// RequestContext returns the context of the request behind a *gin.Context, which
// does not pass reads on to it. For any other context it returns an empty one.
func RequestContext(ctx context.Context) context.Context {
	if c := reflect.Indirect(reflect.ValueOf(ctx.Value(ginKey))); c.Kind() == reflect.Struct {
		if field := c.FieldByName("Request"); field.IsValid() {
			if r, _ := field.Interface().(*http.Request); r != nil {
				return r.Context()
			}
		}
	}
	return context.Background()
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
		case frame.Function == gorillaMatch:
			return true // wraps for each request, but around the registered handler
		case strings.HasSuffix(frame.Function, ".ServeHTTP"):
			return false
		}
	}
	return s[len(s)-1] == 0
}
