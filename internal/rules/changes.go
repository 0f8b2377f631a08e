package rules

import (
	"net/http"
	"slices"

	"github.com/corral/corral/internal/entry"
)

// Changes returns what turned the header before into the header after. Outer
// middleware's fields are in both, so they stay out of the cache.
func Changes(before, after http.Header) []entry.Field {
	fields := make([]entry.Field, 0, len(after))
	for name, values := range after {
		old, existed := before[name]
		switch {
		case existed && slices.Equal(old, values):
		case len(old) > 0 && len(values) > len(old) && slices.Equal(old, values[:len(old)]):
			fields = append(fields, entry.Field{Op: entry.Add, Name: name, Values: values[len(old):]})
		case !existed && isList(name):
			fields = append(fields, entry.Field{Op: entry.Add, Name: name, Values: values})
		default:
			fields = append(fields, entry.Field{Name: name, Values: values})
		}
	}
	for name := range before {
		if _, kept := after[name]; !kept {
			fields = append(fields, entry.Field{Op: entry.Delete, Name: name})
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
func Apply(h http.Header, fields []entry.Field) {
	for i := range fields {
		switch f := &fields[i]; f.Op {
		case entry.Set:
			h[f.Name] = slices.Clip(f.Values)
		case entry.Add:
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
