package codec

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"reflect"
)

// Gob returns a codec that uses [encoding/gob]. It refuses types whose fields
// would vanish; see the package documentation.
//
// A nil T comes back nil. Otherwise gob's limits apply:
//
//   - An empty slice comes back nil, and a nil map inside a slice or map empty.
//   - In a struct field, -0 comes back as 0, and a pointer to a zero number, an
//     empty string or false as nil.
//   - A nil pointer inside a slice, array, map or interface is an error, unless
//     its marshaler accepts nil.
//   - Types held in interfaces need [gob.Register].
//   - Values must not contain cycles.
//   - Equal values may have different encodings.
func Gob[T any]() Codec[T] { return gobCodec[T]{gobFormat.check(reflect.TypeFor[T]())} }

var gobFormat = &format{
	name:         "gob",
	marshalers:   []reflect.Type{reflect.TypeFor[gob.GobEncoder](), reflect.TypeFor[encoding.BinaryMarshaler]()},
	unmarshalers: []reflect.Type{reflect.TypeFor[gob.GobDecoder](), reflect.TypeFor[encoding.BinaryUnmarshaler]()},
	declares: func(t reflect.Type) bool {
		return declared(t.MethodByName("GobEncode")) || declared(t.MethodByName("MarshalBinary"))
	},
}

// An encoding is a whole gob stream, type descriptions and all, because a
// receiver may have seen no earlier one. Gob has no nil, so that is no bytes.
type gobCodec[T any] struct{ refusal error }

func (c gobCodec[T]) Append(buf []byte, v T) ([]byte, error) {
	if c.refusal != nil {
		return buf, c.refusal
	}
	ptr := reflect.ValueOf(&v)
	if nilable(ptr.Elem().Kind()) && ptr.Elem().IsNil() {
		return buf, nil
	}
	w := bytes.NewBuffer(buf)
	if err := encodeGob(w, ptr); err != nil {
		return buf, encodeError[T](err)
	}
	return w.Bytes(), nil
}

func (c gobCodec[T]) Decode(data []byte, dst *T) error {
	if c.refusal != nil {
		return c.refusal
	}
	var v T
	if len(data) > 0 || !nilable(reflect.TypeFor[T]().Kind()) {
		r := bytes.NewReader(data)
		if err := gob.NewDecoder(r).Decode(&v); err != nil {
			return decodeError[T](err)
		}
		if r.Len() > 0 {
			return decodeError[T](fmt.Errorf("gob: %d bytes after the value", r.Len()))
		}
	}
	*dst = v
	return nil
}

// encodeGob writes the value at the end of a chain of pointers.
func encodeGob(w io.Writer, ptr reflect.Value) (err error) {
	// Gob calls marshalers even on nil, as in []*time.Time{nil}.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("gob: panic: %v", r)
		}
	}()
	// It needs one pointer to find a marshaler, and is confused by two.
	for ptr.Elem().Kind() == reflect.Pointer {
		ptr = ptr.Elem()
		if ptr.IsNil() {
			return errors.New("gob: pointer to a nil pointer")
		}
	}
	return gob.NewEncoder(w).EncodeValue(ptr)
}

func nilable(k reflect.Kind) bool {
	return k == reflect.Pointer || k == reflect.Map || k == reflect.Slice || k == reflect.Interface
}
