package codec

import "reflect"

func (s *shape) separateRoot(v, original reflect.Value) (err error) {
	defer catch(&err)
	s.separate(v, original)
	return nil
}

// separate turns v, which has been assigned from original, into a whole copy. Both must be addressable.
func (s *shape) separate(v, original reflect.Value) {
	switch kind := v.Kind(); {
	case s.flat:
	case s.own != nil:
		v.SetZero()
		data := must(s.own.marshal(original.Addr().Interface()))
		check(s.own.unmarshal(v.Addr().Interface(), append([]byte{}, data...))) // each method may share its bytes
	case kind == reflect.Struct:
		for _, f := range s.fields {
			if !f.flat {
				f.separate(v.Field(f.index), original.Field(f.index))
			}
		}
	case kind == reflect.Array:
		s.separateElements(v, original)
	case v.IsNil():
	case kind == reflect.Pointer:
		v.Set(reflect.New(s.elem.Type))
		v.Elem().Set(original.Elem())
		s.elem.separate(v.Elem(), original.Elem())
	case kind == reflect.Map:
		v.Set(s.copyMap(original))
	case v.Len() == 0: // decoding has left it no room to append into
	case s.isBytes():
		v.SetBytes(append([]byte(nil), original.Bytes()...))
	default:
		v.SetZero()
		v.Grow(original.Len()) // one allocation, where MakeSlice makes two
		v.SetLen(original.Len())
		reflect.Copy(v, original)
		s.separateElements(v, original)
	}
}

func (s *shape) separateElements(v, original reflect.Value) {
	for i := 0; !s.elem.flat && i < v.Len(); i++ {
		s.elem.separate(v.Index(i), original.Index(i))
	}
}

// copyMap leaves the keys as they are, since a type that can be a key is flat.
func (s *shape) copyMap(original reflect.Value) reflect.Value {
	fresh := reflect.MakeMapWithSize(s.Type, original.Len())
	key, elem, own := reflect.New(s.key.Type).Elem(), reflect.New(s.elem.Type).Elem(), reflect.New(s.elem.Type).Elem()
	for pair := original.MapRange(); pair.Next(); {
		key.SetIterKey(pair)
		elem.SetIterValue(pair)
		own.Set(elem)
		s.elem.separate(own, elem)
		fresh.SetMapIndex(key, own)
	}
	return fresh
}
