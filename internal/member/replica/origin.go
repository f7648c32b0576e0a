package replica

import (
	"cmp"
	"reflect"
	"slices"
	"sort"
	"unsafe"
)

// A program either changes the memory that its state began with, or puts other
// memory in its place. In the second case the first memory may be anything, such as
// the input rows that k-means starts from, and a newcomer must not write to it. So a
// layout says which references have left the memory that they had at Join.

// A start records where a state's references pointed at Join. It keeps none of that
// memory alive: if an address is reused, nothing referred to the old memory.
type start []startingPoint

type startingPoint struct {
	path path
	*shape
	// The span includes a slice's spare capacity.
	span
}

func startingPointOf(r *reference) startingPoint {
	return startingPoint{r.path, r.shape, spanOf(r.start, uintptr(r.capacity)*r.unit())}
}

func startOf(references []*reference) start {
	s := make(start, len(references))
	for i, r := range references {
		s[i] = startingPointOf(r)
	}
	return s
}

// An origin says which reference had some memory at Join, and how many of its elements
// came before. The zero origin is that of memory which was not in the state then: it has
// the root's path, which no other reference can have come from.
type origin struct {
	path  path
	index uint64
}

// origins returns the origin of each reference that has changed since Join.
func (s start) origins(references []*reference) map[path]origin {
	if slices.EqualFunc(s, references, func(p startingPoint, r *reference) bool { return p == startingPointOf(r) }) {
		return nil
	}
	spans := make(map[path]span, len(s))
	for _, p := range s {
		spans[p.path] = p.span
	}
	owners := s.owners()
	origins := map[path]origin{}
	for _, r := range references {
		now := startingPointOf(r).span
		before, existed := spans[r.path]
		if before == now {
			continue
		}
		candidates := owners[r.content()]
		i := sort.Search(len(candidates), func(i int) bool { return candidates[i].from > now.from }) - 1
		switch {
		case i >= 0 && r.capacity > 0 && now.from < candidates[i].to:
			origins[r.path] = origin{candidates[i].path, uint64((now.from - candidates[i].from) / r.unit())}
		case existed:
			origins[r.path] = origin{}
		}
	}
	return origins
}

// content is equal for references that can refer to the same memory.
func (s *shape) content() *shape {
	if s.kind == reflect.Map {
		return s
	}
	return s.elem()
}

// owners returns, by content and in order of address, the starting points that lie within no other.
func (s start) owners() map[*shape]start {
	sorted := slices.Clone(s)
	slices.SortStableFunc(sorted, func(a, b startingPoint) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
	owners := map[*shape]start{}
	for _, p := range sorted {
		if earlier := owners[p.content()]; len(earlier) == 0 || earlier[len(earlier)-1].to < p.to {
			owners[p.content()] = append(earlier, p)
		}
	}
	return owners
}

// An originMap tells a newcomer which of its memory belongs to each adopted reference.
type originMap struct {
	origins map[path]origin
	// present holds the references of the newcomer's state.
	present map[path]*reference
	// unknown: no memory is safe to write to. See legacy.go.
	unknown bool
}

// applyOrigin gives r a counterpart that has its memory, or marks it as having none.
func (l *originMap) applyOrigin(r *reference) {
	o, changed := l.origins[r.path]
	switch source := l.present[o.path]; {
	case l.unknown:
		r.replaced = r.path != 0
	case !changed:
	case o.path == 0 || source == nil || source.content() != r.content() || o.index >= uint64(source.capacity):
		r.replaced = true
	default:
		capacity := min(source.capacity-int(o.index), r.capacity)
		r.counterpart = unsafe.Pointer(&header{unsafe.Add(source.start, uintptr(o.index)*r.unit()), min(r.length, capacity), capacity})
	}
}
