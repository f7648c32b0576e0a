package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
)

// JSON returns a codec that uses [encoding/json]. It refuses types whose fields
// would vanish; see the package documentation.
//
// Nil and empty stay distinct, and pointers to zero and the sign of -0 survive,
// unless a field's tag omits them. JSON's limits apply:
//
//   - NaN, infinities, complex numbers and cycles are errors.
//   - A pointer to nil comes back nil.
//   - Invalid UTF-8 in a string becomes U+FFFD.
//   - A value in an interface comes back as a float64, a map[string]any or the
//     like, whatever its type was.
func JSON[T any]() Codec[T] { return jsonCodec[T]{jsonFormat.check(reflect.TypeFor[T]())} }

var jsonFormat = &format{
	name:         "JSON",
	marshalers:   []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()},
	unmarshalers: []reflect.Type{reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()},
	declares: func(t reflect.Type) bool {
		return declared(t.MethodByName("MarshalJSON")) || declared(t.MethodByName("MarshalText"))
	},
	json: true,
}

type jsonCodec[T any] struct{ refusal error }

func (c jsonCodec[T]) Append(buf []byte, v T) ([]byte, error) {
	if c.refusal != nil {
		return buf, c.refusal
	}
	data, err := json.Marshal(&v) // a pointer, or marshalers on pointer receivers are skipped
	if err != nil {
		return buf, encodeError[T](err)
	}
	return append(buf, data...), nil
}

func (c jsonCodec[T]) Decode(data []byte, dst *T) error {
	if c.refusal != nil {
		return c.refusal
	}
	var v T
	if err := json.Unmarshal(data, &v); err != nil {
		return decodeError[T](err)
	}
	*dst = v
	return nil
}
