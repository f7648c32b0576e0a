package replica

import (
	"encoding"
	"encoding/gob"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/copse/copse/codec"
)

// A format is a family of codecs that keep the same parts of a value.
type format uint8

const (
	customFormat format = iota
	gobFormat           // also codec.Binary, which has the same marshalers and loses less
	jsonFormat
	exactFormat // codec.Slice and codec.Proto
)

var (
	builtInFormats = map[string]format{
		"gobCodec": gobFormat, "binaryCodec": gobFormat, "jsonCodec": jsonFormat, "sliceCodec": exactFormat, "protoCodec": exactFormat,
	}

	binaryMarshalers = []reflect.Type{reflect.TypeFor[gob.GobEncoder](), reflect.TypeFor[encoding.BinaryMarshaler]()}
	textMarshalers   = []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()}
	marshalers       = map[format][]reflect.Type{
		gobFormat: binaryMarshalers, jsonFormat: textMarshalers, customFormat: slices.Concat(binaryMarshalers, textMarshalers),
	}
)

// A schema describes types as one codec treats them. It is for one goroutine.
type schema struct {
	format format
	// keepsSigns: the codec is known to keep a negative zero, so floats need no marks.
	keepsSigns bool
	// The packages that declare the state's type and the codec's.
	statePackage, codecPackage string
	shapes                     map[reflect.Type]*shape
}

// shapeFor returns the shape of a T under c.
func shapeFor[T any](c codec.Codec[T]) *shape {
	stateType, codecType := reflect.TypeFor[T](), reflect.TypeOf(c)
	s := &schema{statePackage: packageOf(stateType), codecPackage: packageOf(codecType), shapes: map[reflect.Type]*shape{}}
	if s.codecPackage == packageOf(reflect.TypeFor[codec.Codec[T]]()) {
		name, _, _ := strings.Cut(codecType.Name(), "[")
		s.format, s.keepsSigns = builtInFormats[name], name == "binaryCodec"
	}
	return s.shapeOf(stateType)
}

func packageOf(t reflect.Type) string {
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		return packageOf(t.Elem())
	}
	return t.PkgPath()
}

// A shape is what a walk needs to know of a type.
type shape struct {
	*schema
	typ  reflect.Type
	kind reflect.Kind
	size uintptr
	// flat: a value is only bytes, with no pointer or string among them.
	flat bool
	// hasSlots: it holds a reference, an interface or a local field.
	hasSlots bool
	// hasFloatFields: it holds a field whose negative zero a codec may omit.
	hasFloatFields bool
	// marshalsItself: the codec calls its methods, and does not look at its fields.
	marshalsItself bool
	fields         []field
	elemShape      *shape
}

// A role says what adoption does with a field.
type role uint8

const (
	// followed: the field is adopted, and so is what it refers to, in place.
	followed role = iota
	// assigned: it is copied, but what it refers to may be anybody's, and is left alone.
	assigned
	// local: it is no part of the state, so each member keeps its own.
	local
	// skipped: it is local because of its tag, which a type's own marshaler need not heed.
	skipped
)

type field struct {
	*shape
	name   string
	step   uint64 // its part of a path: a hash of the name, so that fields may be reordered
	offset uintptr
	role   role
	// private: the codec cannot see it, and relies on the methods of its package.
	private bool
}

func (s *schema) shapeOf(t reflect.Type) *shape {
	if known := s.shapes[t]; known != nil {
		return known
	}
	sh := &shape{schema: s, typ: t, kind: t.Kind(), size: t.Size()}
	s.shapes[t] = sh
	sh.marshalsItself = slices.ContainsFunc(marshalers[s.format], reflect.PointerTo(t).Implements)
	switch sh.kind {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		sh.hasSlots = true
	case reflect.Array:
		elem := sh.elem()
		sh.flat, sh.hasSlots, sh.hasFloatFields = elem.flat, elem.hasSlots, elem.hasFloatFields
	case reflect.Struct:
		sh.describeFields()
	default:
		sh.flat = sh.kind <= reflect.Complex128
	}
	return sh
}

// elem is found on demand, since a type may refer to itself.
func (s *shape) elem() *shape {
	if s.elemShape == nil {
		s.elemShape = s.shapeOf(s.typ.Elem())
	}
	return s.elemShape
}

func (s *shape) describeFields() {
	s.flat = true
	for f := range s.typ.Fields() {
		described := field{shape: s.shapeOf(f.Type), name: f.Name, step: uint64(path(0).thenName(f.Name)), offset: f.Offset, role: s.roleOf(f)}
		described.private = f.Name == "_" || !f.IsExported() && s.format != gobFormat && s.format != jsonFormat && f.PkgPath != s.codecPackage
		s.fields = append(s.fields, described)
		s.flat = s.flat && described.flat
		if described.role != assigned {
			s.hasSlots = s.hasSlots || described.hasSlots || described.role != followed
			s.hasFloatFields = s.hasFloatFields || described.hasFloatFields || described.isFloat() && !s.keepsSigns
		}
	}
}

func (s *shape) roleOf(f reflect.StructField) role {
	const protobufInternals = "google.golang.org/protobuf/internal/"
	kind, from := f.Type.Kind(), packageOf(f.Type)
	switch {
	case f.Tag.Get("json") == "-" && (s.format == jsonFormat || s.format == customFormat):
		return skipped
	case kind == reflect.Func, kind == reflect.Chan,
		from == "sync" && strings.HasSuffix(f.Type.String(), "Mutex"),
		strings.HasPrefix(from, protobufInternals) && f.Type.Name() == "MessageState":
		return local
	case f.Type == reflect.TypeFor[*time.Location](), from == "unique", from == "reflect",
		strings.HasPrefix(from, protobufInternals), f.Name == "extensionFields":
		return assigned
	case (kind == reflect.Pointer || kind == reflect.Interface) && !f.IsExported() && f.PkgPath != s.statePackage &&
		slices.ContainsFunc(marshalers[customFormat], s.typ.Implements):
		// A library's type that is passed by value, such as a decimal number,
		// shares what it points to with its copies and with constants.
		return assigned
	}
	return followed
}

func (s *shape) isFloat() bool { return s.kind == reflect.Float32 || s.kind == reflect.Float64 }

// value returns the variable of this shape at an address. It can be set even if
// it is an unexported field.
func (s *shape) value(at unsafe.Pointer) reflect.Value { return reflect.NewAt(s.typ, at).Elem() }

// copyOf returns the address of a new variable that holds v.
func (s *shape) copyOf(v reflect.Value) unsafe.Pointer {
	variable := reflect.New(s.typ)
	variable.Elem().Set(v)
	return variable.UnsafePointer()
}

// element returns the address of the i-th in an array of such values.
func (s *shape) element(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, uintptr(i)*s.size)
}

func (s *shape) bytes(first unsafe.Pointer, count int) []byte {
	return unsafe.Slice((*byte)(first), uintptr(count)*s.size)
}

// holds reports whether count values of the inner shape lie at that offset in an
// array of length values of this one.
func (s *shape) holds(length int, offset uintptr, inner *shape, count int) bool {
	size := uintptr(count) * inner.size
	switch {
	case offset+size > uintptr(length)*s.size:
		return false
	case s.flat && inner.flat:
		return offset%uintptr(inner.typ.Align()) == 0 && s.typ.Align() >= inner.typ.Align()
	case offset%s.size == 0 && s.kind == inner.kind && s.kind != reflect.Interface && s.typ.ConvertibleTo(inner.typ),
		offset%s.size == 0 && s == inner:
		return true
	case s.kind == reflect.Array:
		return s.elem().holds(length*s.typ.Len(), offset, inner, count)
	}
	offset %= s.size
	return slices.ContainsFunc(s.fields, func(f field) bool {
		return offset >= f.offset && f.holds(1, offset-f.offset, inner, count)
	})
}

// survivesEncoding reports whether every value of this shape is sure to come back
// equal, given its layout. It adds the shapes that it meets to seen.
func (s *shape) survivesEncoding(seen map[*shape]bool) bool {
	switch {
	case s.format != gobFormat:
		return s.format == exactFormat
	case seen[s]:
		return true
	case s.marshalsItself:
		return !s.hasSlots
	}
	seen[s] = true
	switch s.kind {
	case reflect.Interface:
		return false
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return s.elem().survivesEncoding(seen)
	}
	return !slices.ContainsFunc(s.fields, func(f field) bool { return !f.survivesEncoding(seen) })
}
