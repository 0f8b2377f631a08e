package codec

import (
	"fmt"
	"net/netip"
	"reflect"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

var addrType = reflect.TypeFor[netip.Addr]()

// Keys gives each key of one type bytes of its own, which are the same in every process.
type Keys[K comparable] struct{ parts []keyPart }

// keyPart is a number, a string, a time or an address within a key.
type keyPart struct {
	offset uintptr
	kind   reflect.Kind
	size   uintptr
	isTime bool
}

// NewKeys names the part of K that means nothing to another process, if there is one.
func NewKeys[K comparable]() (Keys[K], error) {
	t := reflect.TypeFor[K]()
	parts, err := keyParts(t, 0, rootName(t))
	return Keys[K]{parts}, err
}

func keyParts(t reflect.Type, offset uintptr, path string) (parts []keyPart, err error) {
	add := func(t reflect.Type, within uintptr, path string) {
		if err == nil {
			var more []keyPart
			more, err = keyParts(t, offset+within, path)
			parts = append(parts, more...)
		}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Complex64, kind == reflect.Complex128:
		half := keyPart{offset: offset, kind: reflect.Float64, size: t.Size() / 2}
		return []keyPart{half, {offset: offset + half.size, kind: half.kind, size: half.size}}, nil
	case isScalar(kind), t == timeType, t == addrType:
		return []keyPart{{offset, kind, t.Size(), t == timeType}}, nil
	case kind == reflect.Array:
		for i := range uintptr(t.Len()) {
			add(t.Elem(), i*t.Elem().Size(), path+"[]")
		}
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if f.Name != "_" {
				add(f.Type, f.Offset, path+"."+f.Name)
			}
		}
	default:
		err = fmt.Errorf("%s is of kind %v", path, kind)
	}
	return parts, err
}

// Append appends a key's bytes. It reads the key in place, because reflect would move it to the heap.
func (k Keys[K]) Append(data []byte, key K) []byte {
	for _, part := range k.parts {
		switch p := unsafe.Add(unsafe.Pointer(&key), part.offset); {
		case reflect.Int <= part.kind && part.kind <= reflect.Int64:
			shift := 64 - 8*part.size // extends the sign
			data = appendWhole(data, int64(word(p, part.size)<<shift)>>shift)
		case part.kind == reflect.String:
			data = msgp.AppendString(data, *(*string)(p))
		case part.kind <= reflect.Uintptr:
			data = msgp.AppendUint64(data, word(p, part.size))
		case part.isTime:
			data = appendTime(data, *(*time.Time)(p))
		case part.kind == reflect.Struct:
			data = msgp.AppendString(data, (*netip.Addr)(p).String())
		case part.size == 4:
			data = appendFloat(data, float64(*(*float32)(p)))
		default:
			data = appendFloat(data, *(*float64)(p))
		}
	}
	return data
}

// appendWhole gives a number the same bytes in every integer type, so that purges reach a release that has changed it.
func appendWhole(data []byte, n int64) []byte {
	if n < 0 {
		return msgp.AppendInt64(data, n)
	}
	return msgp.AppendUint64(data, uint64(n))
}

func appendFloat(data []byte, f float64) []byte {
	if f == 0 { // -0 is the same key
		f = 0
	}
	return msgp.AppendFloat64(data, f)
}

func word(p unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(p))
	case 2:
		return uint64(*(*uint16)(p))
	case 4:
		return uint64(*(*uint32)(p))
	}
	return *(*uint64)(p)
}
