package codec

import (
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"
)

// Proto returns a codec for protocol buffers. T must be a pointer to a
// generated message, or Append and Decode return an error. Nil and empty
// messages stay distinct, and unknown fields survive. Within one binary, equal
// messages have equal encodings.
func Proto[T proto.Message]() Codec[T] {
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer || newMessage[T]().ProtoReflect().Descriptor() == nil {
		return protoCodec[T]{fmt.Errorf("codec: %v is not a pointer to a generated message", t)}
	}
	return protoCodec[T]{}
}

// nilMessage encodes nil. No message starts so, since field numbers start at 1.
const nilMessage = "\x00"

type protoCodec[T proto.Message] struct{ refusal error }

func (c protoCodec[T]) Append(buf []byte, v T) ([]byte, error) {
	if c.refusal != nil {
		return buf, c.refusal
	}
	if reflect.ValueOf(v).IsNil() {
		return append(buf, nilMessage...), nil
	}
	out, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(buf, v)
	if err != nil {
		return buf, encodeError[T](err)
	}
	return out, nil
}

func (c protoCodec[T]) Decode(data []byte, dst *T) error {
	if c.refusal != nil {
		return c.refusal
	}
	var v T
	if string(data) != nilMessage {
		v = newMessage[T]()
		if err := proto.Unmarshal(data, v); err != nil {
			return decodeError[T](err)
		}
	}
	*dst = v
	return nil
}

func newMessage[T proto.Message]() T {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}
