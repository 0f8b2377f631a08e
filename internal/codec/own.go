package codec

import (
	"encoding"
	"encoding/gob"
	"encoding/json"
	"reflect"
)

// marshalling is a pair of methods by which a type stores itself. Both take a pointer.
type marshalling struct {
	writer, reader reflect.Type
	marshal        func(any) ([]byte, error)
	unmarshal      func(any, []byte) error
}

func pair[W, R any](marshal func(W) ([]byte, error), unmarshal func(R, []byte) error) *marshalling {
	return &marshalling{
		reflect.TypeFor[W](), reflect.TypeFor[R](),
		func(v any) ([]byte, error) { return marshal(v.(W)) },
		func(v any, data []byte) error { return unmarshal(v.(R), data) },
	}
}

// marshallings is in order of preference.
var marshallings = []*marshalling{
	pair(encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary),
	pair(gob.GobEncoder.GobEncode, gob.GobDecoder.GobDecode),
	pair(encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText),
	pair(json.Marshaler.MarshalJSON, json.Unmarshaler.UnmarshalJSON),
}

// marshallingOf returns nil if the type has no pair of its own.
func marshallingOf(t reflect.Type) *marshalling {
	for _, m := range marshallings {
		if p := reflect.PointerTo(t); p.Implements(m.writer) && p.Implements(m.reader) && !m.mayBePromoted(t) {
			return m
		}
	}
	return nil
}

// mayBePromoted reports whether the methods could be an embedded field's, which know nothing of the other fields.
func (m *marshalling) mayBePromoted(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Implements(m.writer) || reflect.PointerTo(f.Type).Implements(m.writer)) {
			return t.NumField() > 1 || f.Type.Kind() != reflect.Struct || m.mayBePromoted(f.Type)
		}
	}
	return false
}
