package codec

import (
	"errors"
	"reflect"
	"time"

	"github.com/tinylib/msgp/msgp"
)

const (
	// opaqueGrowth guesses how much larger than its bytes a value is that decodes itself.
	opaqueGrowth = 3
	// A map has a header and at least one group of slots, and about half of its slots are empty.
	mapHeader, mapGroup = 48, 8
)

var errMalformed = errors.New("the bytes are not a value of this type")

type decoder struct {
	data []byte
	// size counts the bytes that the value points to.
	size int
}

// next reads one thing with a function of msgp's.
func next[T any](d *decoder, read func([]byte) (T, []byte, error)) T {
	v, rest, err := read(d.data)
	check(err)
	d.data = rest
	return v
}

// count reads the length of a list or a map, whose elements each take a byte at least.
func (d *decoder) count(read func([]byte) (uint32, []byte, error)) int {
	n := next(d, read)
	if uint64(n) > uint64(len(d.data)) {
		panic(errMalformed)
	}
	return int(n)
}

func (d *decoder) list(n int) {
	if d.count(msgp.ReadArrayHeaderBytes) != n {
		panic(errMalformed)
	}
}

func (d *decoder) bytes() []byte {
	view := next(d, msgp.ReadBytesZC)
	d.size += len(view)
	return append(make([]byte, 0, len(view)), view...)
}

// value sets v, which must be zero.
func (d *decoder) value(s *shape, v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case depth > maxDepth:
		panic(errTooDeep)
	case s.own != nil:
		data := d.bytes()
		d.size += (opaqueGrowth - 1) * len(data)
		check(s.own.unmarshal(v.Addr().Interface(), data))
	case s.Type == timeType:
		*v.Addr().Interface().(*time.Time) = d.time()
	case isScalar(kind):
		d.scalar(v)
	case kind == reflect.Struct:
		d.list(len(s.fields))
		for _, f := range s.fields {
			d.value(f.shape, v.Field(f.index), depth+1)
		}
	case kind == reflect.Array:
		d.list(v.Len())
		d.elements(s, v, depth)
	case msgp.IsNil(d.data):
		d.data = d.data[1:]
	case kind == reflect.Pointer:
		d.list(1)
		d.size += int(s.elem.Size())
		v.Set(reflect.New(s.elem.Type))
		d.value(s.elem, v.Elem(), depth+1)
	case kind == reflect.Map:
		d.pairs(s, v, depth)
	case s.isBytes():
		v.SetBytes(d.bytes())
	default:
		n := d.count(msgp.ReadArrayHeaderBytes)
		d.size += n * int(s.elem.Size())
		v.Set(reflect.MakeSlice(s.Type, n, n))
		d.elements(s, v, depth)
	}
}

func (d *decoder) elements(s *shape, v reflect.Value, depth int) {
	for i := range v.Len() {
		d.value(s.elem, v.Index(i), depth+1)
	}
}

func (d *decoder) pairs(s *shape, v reflect.Value, depth int) {
	n := d.count(msgp.ReadMapHeaderBytes)
	d.size += mapHeader + max(2*n, mapGroup)*int(1+s.key.Size()+s.elem.Size())
	v.Set(reflect.MakeMapWithSize(s.Type, n))
	key, elem := reflect.New(s.key.Type).Elem(), reflect.New(s.elem.Type).Elem()
	for range n {
		key.SetZero()
		elem.SetZero()
		d.value(s.key, key, depth+1)
		d.value(s.elem, elem, depth+1)
		v.SetMapIndex(key, elem)
	}
}

func (d *decoder) scalar(v reflect.Value) {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(next(d, msgp.ReadStringBytes))
		d.size += v.Len()
	case v.CanInt():
		v.SetInt(next(d, msgp.ReadInt64Bytes))
	case v.CanUint():
		v.SetUint(next(d, msgp.ReadUint64Bytes))
	case v.CanFloat():
		v.SetFloat(next(d, msgp.ReadFloat64Bytes))
	case v.CanComplex():
		v.SetComplex(next(d, msgp.ReadComplex128Bytes))
	default:
		v.SetBool(next(d, msgp.ReadBoolBytes))
	}
}
