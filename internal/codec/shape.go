// Package codec turns typed keys and values into bytes, and copies values.
//
// Values are MessagePack. msgp reads and writes it, but the fields are listed
// here, because every reflecting codec drops some: those with a tag of "-", a
// pointer to zero, or a name that hides an embedded one.
package codec

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/corral/corral/internal/watch"
)

var timeType = reflect.TypeFor[time.Time]()

// shape is how the values of one type are taken apart. It does not change once it is made.
type shape struct {
	reflect.Type
	// own is set if the type must marshal itself.
	own       *marshalling
	key, elem *shape
	fields    []field
	// flat is set if an assignment makes a whole copy.
	flat bool
}

type field struct {
	*shape
	index int
}

// shapes holds those that have been begun, so that a type may contain itself.
type shapes map[reflect.Type]*shape

// of returns a type's shape, or names the part that would be lost. A type
// marshals itself only if it must, since its MarshalJSON may leave fields out.
func (all shapes) of(t reflect.Type, path string) (*shape, error) {
	if s := all[t]; s != nil {
		return s, nil
	}
	s := &shape{Type: t}
	all[t] = s
	before := maps.Clone(all)
	err := all.takeApart(s, path)
	if err == nil {
		return s, nil
	}
	// What was begun since may lead to the part that failed.
	maps.DeleteFunc(all, func(t reflect.Type, _ *shape) bool { return before[t] == nil })
	if *s = (shape{Type: t, own: marshallingOf(t), flat: watch.Plain(t)}); s.own == nil {
		return nil, err
	}
	return s, nil
}

func (all shapes) takeApart(s *shape, path string) (err error) {
	switch kind := s.Kind(); {
	case s.Type == timeType, isScalar(kind):
		s.flat = true
	case kind == reflect.Struct:
		return all.listFields(s, path)
	case kind == reflect.Pointer:
		s.elem, err = all.of(s.Elem(), path)
	case kind == reflect.Slice, kind == reflect.Array:
		s.elem, err = all.of(s.Elem(), path+"[]")
		s.flat = err == nil && kind == reflect.Array && s.elem.flat
	case kind == reflect.Map:
		if _, err = keyParts(s.Key(), 0, path+"[key]"); err != nil {
			return err
		}
		if s.key, err = all.of(s.Key(), path+"[key]"); err == nil {
			s.elem, err = all.of(s.Elem(), path+"[]")
		}
	default:
		err = fmt.Errorf("%s is of kind %v", path, kind)
	}
	return err
}

func (all shapes) listFields(s *shape, path string) error {
	flat := true
	for f := range s.Fields() {
		if f.Name == "_" || f.Type.Size() == 0 {
			continue
		}
		unexported := fmt.Errorf("%s.%s is unexported", path, f.Name)
		if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
			return unexported
		}
		inner, err := all.of(f.Type, path+"."+f.Name)
		if err != nil {
			return err
		}
		if !f.IsExported() && (inner.own != nil || f.Type == timeType) { // only its exported fields are in reach
			return unexported
		}
		s.fields, flat = append(s.fields, field{inner, f.Index[0]}), flat && inner.flat
	}
	s.flat = flat
	return nil
}

func isScalar(kind reflect.Kind) bool {
	return kind == reflect.String || reflect.Bool <= kind && kind <= reflect.Complex128
}

func (s *shape) isBytes() bool { return s.Kind() == reflect.Slice && s.elem.Kind() == reflect.Uint8 }

// rootName begins the path by which an error names a field.
func rootName(t reflect.Type) string { return cmp.Or(t.Name(), "("+t.String()+")") }
