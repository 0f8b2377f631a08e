package watch

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var majorVersion = regexp.MustCompile(`/v[0-9]+(/|$)`)

// typeName is the same in every process, and in every major version of the type's module.
func typeName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.PkgPath() == "" {
		return t.String()
	}
	return strings.TrimSuffix(majorVersion.ReplaceAllString(t.PkgPath(), "/"), "/") + "." + t.Name()
}

// Name names a context key to other instances and in the log. Keys that differ
// only in their addresses have the same name.
func Name(key any) string {
	if text, plain := key.(string); plain {
		return text
	}
	v := reflect.ValueOf(key)
	if !v.IsValid() {
		return "nil"
	}
	name := typeName(v.Type())
	if inner := reflect.Indirect(v); inner.Kind() == reflect.Struct && inner.NumField() == 1 && inner.Field(0).Kind() == reflect.String {
		v = inner.Field(0)
	}
	switch { // not through fmt's %v, which would call the key's own methods
	case v.Kind() == reflect.String:
		return name + "(" + v.String() + ")"
	case v.CanInt():
		return fmt.Sprintf("%s(%d)", name, v.Int())
	case v.CanUint():
		return fmt.Sprintf("%s(%d)", name, v.Uint())
	}
	return name
}

// Shared says which keys' values say nothing about the client. It never changes.
type Shared struct {
	keys     map[any]bool // keys and names
	prefixes []string
}

// NewShared returns the well-known keys and some more, each given as itself or by
// its name. Each must be comparable.
func NewShared(more []any) *Shared {
	s := &Shared{keys: map[any]bool{}}
	for _, name := range sharedKeys {
		if prefix, wild := strings.CutSuffix(name, "*"); wild {
			s.prefixes = append(s.prefixes, prefix)
		} else {
			s.keys[name] = true
		}
	}
	for _, key := range more {
		s.keys[key] = true
	}
	return s
}

func (s *Shared) named(name string) bool {
	return s.keys[name] || slices.ContainsFunc(s.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// sort is what a value's type says about it.
type sort struct {
	// logger values are shared under any key.
	logger bool
	// plain values point to nothing that could end with their request.
	plain bool
	// pooled values are copied for a run that outlives their request.
	pooled bool
}

var sorts sync.Map // reflect.Type → sort

func sortOf(value any) sort {
	t := reflect.TypeOf(value)
	known, ok := sorts.Load(t)
	if !ok {
		known = sort{slices.Contains(loggerTypes, typeName(t)), Plain(t), isPooled(t)}
		sorts.Store(t, known)
	}
	return known.(sort)
}

// Plain reports whether a type's values point to nothing that can change.
func Plain(t reflect.Type) bool {
	switch kind := t.Kind(); kind {
	case reflect.Array:
		return Plain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !Plain(field.Type) {
				return t.PkgPath() == "time" || t.PkgPath() == "net/netip" // their pointers lead to constants
			}
		}
		return true
	default:
		return kind == reflect.String || reflect.Bool <= kind && kind <= reflect.Complex128
	}
}
