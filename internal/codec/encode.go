package codec

import (
	"errors"
	"reflect"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// maxDepth ends the walk of a value that contains itself.
const maxDepth = 10_000

var errTooDeep = errors.New("the value contains itself, or is nested too deeply")

type encoder struct {
	data  []byte
	limit int
}

// value appends v, which must be addressable.
func (e *encoder) value(s *shape, v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case depth > maxDepth:
		panic(errTooDeep)
	case len(e.data) > e.limit:
		panic(ErrTooLarge)
	case s.own != nil:
		e.data = msgp.AppendBytes(e.data, must(s.own.marshal(v.Addr().Interface())))
	case s.Type == timeType:
		e.data = appendTime(e.data, *v.Addr().Interface().(*time.Time))
	case isScalar(kind):
		e.data = appendScalar(e.data, v)
	case kind == reflect.Struct:
		e.list(len(s.fields))
		for _, f := range s.fields {
			e.value(f.shape, v.Field(f.index), depth+1)
		}
	case kind != reflect.Array && v.IsNil():
		e.data = msgp.AppendNil(e.data)
	case kind == reflect.Pointer: // a list of one, so that a pointer to nil is not nil
		e.list(1)
		e.value(s.elem, v.Elem(), depth+1)
	case kind == reflect.Map:
		e.data = msgp.AppendMapHeader(e.data, uint32(v.Len()))
		key, elem := reflect.New(s.key.Type).Elem(), reflect.New(s.elem.Type).Elem()
		for pair := v.MapRange(); pair.Next(); {
			key.SetIterKey(pair)
			elem.SetIterValue(pair)
			e.value(s.key, key, depth+1)
			e.value(s.elem, elem, depth+1)
		}
	case s.isBytes():
		e.data = msgp.AppendBytes(e.data, v.Bytes())
	default:
		e.list(v.Len())
		for i := range v.Len() {
			e.value(s.elem, v.Index(i), depth+1)
		}
	}
}

func (e *encoder) list(n int) { e.data = msgp.AppendArrayHeader(e.data, uint32(n)) }

func appendScalar(data []byte, v reflect.Value) []byte {
	switch {
	case v.Kind() == reflect.String:
		return msgp.AppendString(data, v.String())
	case v.CanInt():
		return msgp.AppendInt64(data, v.Int())
	case v.CanUint():
		return msgp.AppendUint64(data, v.Uint())
	case v.CanFloat():
		return msgp.AppendFloat64(data, v.Float())
	case v.CanComplex():
		return msgp.AppendComplex128(data, v.Complex())
	}
	return msgp.AppendBool(data, v.Bool())
}
