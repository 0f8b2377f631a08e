package entry

import (
	"net/http"
	"slices"
)

// Op says how a stored field combines with those of outer middleware. The
// values are part of the stored format.
type Op uint8

// The operations.
const (
	Set Op = iota
	Add
	Delete
	ops
)

// Field is one change that a handler made to the response header.
type Field struct {
	Op     Op
	Name   string
	Values []string
}

// Changes returns what turned the header before into the header after. Outer
// middleware's fields are in both, so they stay out of the cache.
func Changes(before, after http.Header) []Field {
	fields := make([]Field, 0, len(after))
	for name, values := range after {
		old, existed := before[name]
		switch {
		case existed && slices.Equal(old, values):
		case len(old) > 0 && len(values) > len(old) && slices.Equal(old, values[:len(old)]):
			fields = append(fields, Field{Add, name, values[len(old):]})
		case !existed && isList(name):
			fields = append(fields, Field{Add, name, values})
		default:
			fields = append(fields, Field{Set, name, values})
		}
	}
	for name := range before {
		if _, kept := after[name]; !kept {
			fields = append(fields, Field{Op: Delete, Name: name})
		}
	}
	return fields
}

// isList names the fields that layers add to. Outer middleware may give one on
// a later request though it gave none on this one.
func isList(name string) bool {
	switch name {
	case "Vary", "Link", "Set-Cookie", "Server-Timing", "Via", "Cache-Status":
		return true
	}
	return false
}

// Apply makes the changes to h. The value slices are shared between responses,
// and clipped so that a later Add copies them.
func Apply(h http.Header, fields []Field) {
	for i := range fields {
		switch f := &fields[i]; f.Op {
		case Set:
			h[f.Name] = slices.Clip(f.Values)
		case Add:
			Append(h, f.Name, f.Values)
		default:
			delete(h, f.Name)
		}
	}
}

// Append adds shared values to a field, and allocates only if it has some already.
func Append(h http.Header, name string, values []string) {
	if old := h[name]; len(old) > 0 {
		values = append(slices.Clip(old), values...)
	}
	h[name] = slices.Clip(values)
}
