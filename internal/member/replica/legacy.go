package replica

import (
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"
)

// A checkpoint of format 1 has no layout, so it does not say whether the program changes
// the memory that its state begins with, or took that memory from its input. Memory that
// holds only zeros is adopted in place. Otherwise all of it is left as it is, and
// watched: a program that writes to it has kept a reference which is stale.

// mayBeInput reports whether a reference other than the root refers to data.
func mayBeInput(r *reference) bool {
	if r.kind == reflect.Map {
		return r.mapAt(r.start).Len() > 0
	}
	return r.path != 0 && r.elem().holdsData(r.start, r.capacity)
}

// holdsData reports whether count values hold anything but zeros and references.
func (s *shape) holdsData(first unsafe.Pointer, count int) bool {
	for i := range count {
		at, found := s.element(first, i), false
		switch s.kind {
		case reflect.Pointer, reflect.Slice, reflect.Map:
		case reflect.Struct:
			found = slices.ContainsFunc(s.fields, func(f field) bool { return f.role == followed && f.holdsData(unsafe.Add(at, f.offset), 1) })
		default:
			found = !s.value(at).IsZero()
		}
		if found {
			return true
		}
	}
	return false
}

// A watch compares the memory that a state has left with a copy of it.
type watch[T any] struct {
	left, copied *T
	boundaries   uint
}

// watchedBoundaries bounds the time for which a watch holds its memory.
const watchedBoundaries = 1024

// newWatch returns nil for a state that cannot be copied, or that points into
// its own variable, which is still in use.
func (s *State[T]) newWatch(present []*reference) *watch[T] {
	variable := []span{spanOf(unsafe.Pointer(s.variable), s.shape.size)}
	if slices.ContainsFunc(present[1:], func(r *reference) bool { return overlapping(variable, spanOf(r.start, r.extent())) >= 0 }) {
		return nil
	}
	data, err := s.Encode()
	if err != nil {
		return nil
	}
	copied, _, err := s.decode(data, nil)
	if err != nil {
		return nil
	}
	return &watch[T]{left: new(*s.variable), copied: copied}
}

// Check is called between Rounds. It fails if the program is seen to write to memory
// that the state has left. It looks after 1, 2, 4, ... calls, and so costs little.
func (s *State[T]) Check() error {
	w := s.watch
	if w == nil {
		return nil
	}
	w.boundaries++
	if bits.OnesCount(w.boundaries) > 1 {
		return nil
	}
	if w.boundaries == watchedBoundaries {
		s.watch = nil
	}
	if d := new(comparison).values(s.shape, unsafe.Pointer(w.left), unsafe.Pointer(w.copied)); d != nil {
		return fmt.Errorf("the program writes to the memory that %v%s had before Join, but a checkpoint of format 1 gave it new memory; "+
			"take slices and pointers from the state only after Join", s.shape.typ, d.where)
	}
	return nil
}
