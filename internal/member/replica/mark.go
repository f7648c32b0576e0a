package replica

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"sort"
)

// A mark records what a codec may lose of one variable. That of an interface is a typeCode.
type mark uint64

const (
	notNil       mark = iota + 1 // an empty slice or map, or a pointer to nothing but zeros
	isNil                        // a nil slice or map
	negativeZero                 // in a field, or behind a pointer
	hasSpare                     // hasSpare+n is a slice with room for n more elements
)

// maxSpare bounds, in bytes, the spare capacity that a layout can have a member allocate for one slice.
const maxSpare = math.MaxInt32

func markFor(s slot) mark {
	switch v := s.value(s.at); {
	case s.isFloat():
		if v.Float() == 0 && math.Signbit(v.Float()) {
			return negativeZero
		}
	case v.IsNil():
		if s.kind == reflect.Map || s.kind == reflect.Slice && s.format == customFormat {
			return isNil
		}
	case s.kind == reflect.Interface:
		if held := v.Elem().Type(); s.format != gobFormat && !slices.Contains(jsonTypes, held) {
			return typeCode(held)
		}
	case s.path != 0 && isEmpty(v, 8):
		return notNil
	}
	return 0
}

// isEmpty reports whether a codec might omit v. It follows at most depth pointers.
func isEmpty(v reflect.Value, depth int) bool {
	switch v.Kind() {
	case reflect.Slice, reflect.Map:
		return v.Len() == 0
	case reflect.Pointer:
		return v.IsNil() || depth > 0 && isEmpty(v.Elem(), depth-1)
	}
	return v.IsZero()
}

// markCapacities records the spare capacity that is a slice's alone. That of each view
// of a buffer reaches to the buffer's end, and to allocate them all would take quadratic memory.
func (l *layout) markCapacities(references []*reference) {
	if !slices.ContainsFunc(references, func(r *reference) bool { return r.capacity > r.length }) {
		return
	}
	sorted := slices.Clone(references)
	slices.SortStableFunc(sorted, func(a, b *reference) int {
		return cmp.Or(cmp.Compare(a.address(), b.address()), cmp.Compare(b.extent(), a.extent()))
	})
	var taken uintptr
	for i, r := range sorted {
		spare, later := r.spare(r.header), sorted[i+1:]
		next := sort.Search(len(later), func(i int) bool { return later[i].address() >= spare.from })
		isFree := taken <= spare.from && (next == len(later) || later[next].address() >= spare.to)
		taken = max(taken, spare.from)
		if isFree && r.capacity > r.length && !r.private {
			l.capacities[r.path], taken = hasSpare+mark(r.capacity-r.length), spare.to
		}
	}
}

func (l *layout) markAt(p path) mark { return cmp.Or(l.capacities[p], l.marks[p]) }

func (l *layout) restoreMark(s slot) {
	m := l.markAt(s.path)
	if l.guessed && (m != notNil || s.format == jsonFormat) {
		return
	}
	switch v := s.value(s.at); {
	case s.kind == reflect.Slice && m >= hasSpare:
		spare := int(min(m-hasSpare, maxSpare/mark(max(s.elem().size, 1))))
		roomy := reflect.MakeSlice(s.typ, v.Len(), v.Len()+spare)
		reflect.Copy(roomy, v)
		v.Set(roomy)
	case s.kind == reflect.Slice && v.Cap() > v.Len() && m != isNil:
		v.SetCap(v.Len())
	case m == 0:
		return
	case s.kind == reflect.Interface:
		restoreType(v, typeFor(m))
	case s.isFloat():
		if m != negativeZero || v.Float() != 0 {
			return
		}
		v.SetFloat(math.Copysign(0, -1))
	case m == isNil && s.kind != reflect.Pointer && v.Len() == 0:
		v.SetZero()
	case m != notNil || !v.IsNil():
		return
	case s.kind == reflect.Pointer:
		v.Set(reflect.New(s.typ.Elem()))
	case s.kind == reflect.Slice:
		v.Set(reflect.MakeSlice(s.typ, 0, 0))
	default:
		v.Set(reflect.MakeMap(s.typ))
	}
	s.changed()
}

var (
	// jsonTypes are those that JSON decodes into an interface.
	jsonTypes = typesOf(false, 0.0, "", []any{}, map[string]any{})
	// basicTypes are those that a typeCode can end in. Their order is part of the format.
	basicTypes = append(typesOf(false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		float32(0), 0.0), reflect.TypeFor[any]())
)

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

// The digits of a typeCode, lowest first, spell a type from left to right.
const (
	sliceDigit mark = iota + 1
	mapDigit
	firstBasicDigit
	typeCodeBase = 32
)

// typeCode describes a basic type, or slices and string-keyed maps of one. For any other type it is zero.
func typeCode(t reflect.Type) mark {
	if i := slices.Index(basicTypes, t); i >= 0 {
		return firstBasicDigit + mark(i)
	}
	digit := sliceDigit
	switch {
	case t.Name() != "":
		return 0
	case t.Kind() == reflect.Map && t.Key() == reflect.TypeFor[string]():
		digit = mapDigit
	case t.Kind() != reflect.Slice:
		return 0
	}
	if elem := typeCode(t.Elem()); elem != 0 && elem < math.MaxUint64/typeCodeBase {
		return elem*typeCodeBase + digit
	}
	return 0
}

// typeFor returns nil for a code that describes no type.
func typeFor(code mark) reflect.Type {
	if code >= firstBasicDigit && code < firstBasicDigit+mark(len(basicTypes)) {
		return basicTypes[code-firstBasicDigit]
	}
	if code < typeCodeBase {
		return nil
	}
	switch elem := typeFor(code / typeCodeBase); {
	case elem != nil && code%typeCodeBase == sliceDigit:
		return reflect.SliceOf(elem)
	case elem != nil && code%typeCodeBase == mapDigit:
		return reflect.MapOf(reflect.TypeFor[string](), elem)
	}
	return nil
}

// restoreType decodes what an interface holds once more, as the type that it had. If that
// fails it changes nothing, and the sender's comparison refuses the state.
func restoreType(holder reflect.Value, t reflect.Type) {
	if t == nil || holder.NumMethod() > 0 || reflect.TypeOf(holder.Interface()) == t {
		return
	}
	typed := reflect.New(t)
	data, err := json.Marshal(holder.Interface())
	if err == nil && json.Unmarshal(data, typed.Interface()) == nil {
		holder.Set(typed.Elem())
	}
}
