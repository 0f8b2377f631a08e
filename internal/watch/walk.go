package watch

import (
	"context"
	"reflect"
)

// The context package has no way to list keys, so this file reads its types.
var (
	valueLayer  = reflect.TypeOf(context.WithValue(context.Background(), runKey{}, nil))
	keyField, _ = valueLayer.Elem().FieldByName("key")
)

// walk visits the keys of ctx. It reports whether some layer is of a type that may have others.
func walk(ctx context.Context, visit func(key any)) (opaque bool) {
	for layer := reflect.ValueOf(ctx); layer.IsValid(); {
		fields := reflect.Indirect(layer)
		opaque = opaque || !fields.IsValid() || fields.Type().PkgPath() != "context"
		if layer.Type() == valueLayer {
			visit(expose(fields.FieldByIndex(keyField.Index)).Interface())
		}
		layer = parentIn(fields)
	}
	return opaque
}

// parentIn returns the context that a layer wraps, or the zero Value.
func parentIn(fields reflect.Value) reflect.Value {
	if fields.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	for i := range fields.NumField() {
		field := fields.Field(i)
		if field.Type() == reflect.TypeFor[context.Context]() {
			return field.Elem()
		}
		if field.Kind() == reflect.Struct && fields.Type().Field(i).Anonymous {
			if inner := parentIn(field); inner.IsValid() {
				return inner
			}
		}
	}
	return reflect.Value{}
}

// expose lifts reflect's ban on an unexported field, which must be addressable.
func expose(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// CopyField copies one field, exported or not, between two structs of one type.
func CopyField[T any](to, from *T, index []int) {
	expose(reflect.ValueOf(to).Elem().FieldByIndex(index)).Set(expose(reflect.ValueOf(from).Elem().FieldByIndex(index)))
}
