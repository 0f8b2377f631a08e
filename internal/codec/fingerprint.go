package codec

import (
	"fmt"
	"io"
	"reflect"

	"github.com/zeebo/xxh3"
)

// Fingerprint returns a hash that changes with the name, kind, tag or place of
// anything in the types. A type may be nil.
func Fingerprint(types ...reflect.Type) uint64 {
	hash, seen := xxh3.New(), map[reflect.Type]int{}
	for _, t := range types {
		if t != nil {
			describe(hash, t, seen)
		}
	}
	return hash.Sum64()
}

func describe(w io.Writer, t reflect.Type, seen map[reflect.Type]int) {
	if n, known := seen[t]; known {
		fmt.Fprintf(w, "#%d;", n)
		return
	}
	seen[t] = len(seen)
	fmt.Fprintf(w, "%q %v(", t.Name(), t.Kind())
	switch kind := t.Kind(); {
	case t == timeType, t == addrType: // their fields are Go's to change
	case kind == reflect.Struct:
		for f := range t.Fields() {
			fmt.Fprintf(w, "%s %q ", f.Name, f.Tag)
			describe(w, f.Type, seen)
		}
	case kind == reflect.Array:
		fmt.Fprint(w, t.Len())
		describe(w, t.Elem(), seen)
	case kind == reflect.Map:
		describe(w, t.Key(), seen)
		describe(w, t.Elem(), seen)
	case kind == reflect.Pointer, kind == reflect.Slice:
		describe(w, t.Elem(), seen)
	}
	fmt.Fprint(w, ")")
}
