package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/corral/corral/internal/watch"
)

// ErrTooLarge says that a value's bytes are over the limit.
var ErrTooLarge = errors.New("the value is too large")

// Custom is a codec of the user's. It is values.Codec.
type Custom interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// Codec encodes, decodes and copies the values of one type. A panic in the
// user's marshalling is an error. It is safe for concurrent use.
type Codec[V any] struct {
	shape  *shape // nil with a custom codec
	custom Custom
	flat   bool
}

// New returns a codec, or names the part of V that it would lose. custom may be nil.
func New[V any](custom Custom) (*Codec[V], error) {
	t := reflect.TypeFor[V]()
	if custom != nil {
		return &Codec[V]{custom: custom, flat: watch.Plain(t)}, nil
	}
	s, err := shapes{}.of(t, rootName(t))
	if err != nil {
		return nil, err
	}
	return &Codec[V]{shape: s, flat: s.flat}, nil
}

// Encode returns a value's bytes, if there are no more than limit.
func (c *Codec[V]) Encode(v V, limit int) (data []byte, err error) {
	defer catch(&err)
	if c.custom != nil {
		data = must(c.custom.Marshal(v))
	} else {
		e := encoder{limit: limit}
		e.value(c.shape, reflect.ValueOf(&v).Elem(), 0)
		data = e.data
	}
	if len(data) > limit {
		return nil, ErrTooLarge
	}
	return data, nil
}

// Decode sets a zero value from data, and estimates the bytes that it keeps alive.
func (c *Codec[V]) Decode(data []byte, v *V) (size int, err error) {
	defer catch(&err)
	d := decoder{data: data, size: int(reflect.TypeFor[V]().Size())}
	if c.custom != nil {
		return d.size + opaqueGrowth*len(data), c.custom.Unmarshal(bytes.Clone(data), v) // it may keep the bytes
	}
	if d.value(c.shape, reflect.ValueOf(v).Elem(), 0); len(d.data) > 0 {
		return 0, errMalformed
	}
	return d.size, nil
}

// Copy returns a value that shares nothing changeable with v, which was decoded from data.
func (c *Codec[V]) Copy(v *V, data []byte) (V, error) {
	if c.flat {
		return *v, nil
	}
	fresh := new(V)
	var err error
	if c.custom != nil {
		_, err = c.Decode(data, fresh)
	} else {
		*fresh = *v
		err = c.shape.separateRoot(reflect.ValueOf(fresh).Elem(), reflect.ValueOf(v).Elem())
	}
	return *fresh, err
}

// The walks report a fault by a panic, as encoding/gob's do, and catch makes it an error.
func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case error:
		*err = cause
	default:
		*err = fmt.Errorf("panic: %v", cause)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
