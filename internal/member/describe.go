package member

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/copse/copse/codec"
)

// Describe names a type and its codec, as in "main.Model as binary". Members compare
// these descriptions, so that none decodes bytes that were meant as another type.
func Describe[T any](c codec.Codec[T]) string {
	name, _, _ := strings.Cut(fmt.Sprintf("%T", c), "[")
	switch name = strings.TrimPrefix(name, "*"); name {
	case "codec.sliceCodec":
		return reflect.TypeFor[T]().String()
	case "codec.binaryCodec", "codec.gobCodec", "codec.jsonCodec", "codec.protoCodec":
		name = strings.TrimSuffix(strings.TrimPrefix(name, "codec."), "Codec")
	}
	return fmt.Sprintf("%v as %s", reflect.TypeFor[T](), name)
}
