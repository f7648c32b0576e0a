package replica

import "slices"

// A program either changes the memory that its state began with, or puts other
// memory in its place. In the second case the first memory may be anything, such as
// the input rows that k-means starts from, and a newcomer must not write to it. So a
// layout says which references have left the memory that they had at Join.

// A start records where a state's references pointed at Join. It keeps none of that
// memory alive: if an address is reused, nothing referred to the old memory.
type start []startingPoint

type startingPoint struct {
	path path
	typedAddress
}

type typedAddress struct {
	address uintptr
	*shape
}

func startOf(references []*reference) start {
	s := make(start, len(references))
	for i, r := range references {
		s[i] = startingPoint{r.path, typedAddress{r.address(), r.shape}}
	}
	return s
}

// noOrigin is the origin of memory that was not in the state at Join. It is the
// root's path, which no other reference can have come from.
const noOrigin path = 0

// origins returns, for each reference that has changed since Join, the path at
// which its memory was then.
func (s start) origins(references []*reference) map[path]path {
	if slices.EqualFunc(s, references, func(p startingPoint, r *reference) bool { return p.path == r.path && p.address == r.address() }) {
		return nil
	}
	addresses, paths := make(map[path]uintptr, len(s)), make(map[typedAddress]path, len(s))
	for _, p := range slices.Backward(s) { // so that the first path to an address stands
		addresses[p.path], paths[p.typedAddress] = p.address, p.path
	}
	origins := map[path]path{}
	for _, r := range references {
		before, existed := addresses[r.path]
		if before == r.address() {
			continue
		}
		origin := noOrigin
		if r.length > 0 {
			origin = paths[typedAddress{r.address(), r.shape}]
		}
		if existed || origin != noOrigin {
			origins[r.path] = origin
		}
	}
	return origins
}

// A originMap tells a newcomer which of its memory belongs to each adopted reference.
type originMap struct {
	origins map[path]path
	// present holds the references of the newcomer's state.
	present map[path]*reference
	// unknown: the data came without a layout, so no memory is safe to write to.
	unknown bool
}

func originMapOf(l *layout, present []*reference) originMap {
	byPath := map[path]*reference{}
	if len(l.origins) > 0 {
		for _, r := range present {
			byPath[r.path] = r
		}
	}
	return originMap{origins: l.origins, present: byPath, unknown: l.guessed}
}

// applyOrigin gives r the counterpart that has its memory, or marks it as having none.
func (l *originMap) applyOrigin(r *reference) {
	origin, changed := l.origins[r.path]
	switch source := l.present[origin]; {
	case l.unknown:
		r.replaced = r.path != 0
	case !changed:
	case origin != noOrigin && source != nil && source.shape == r.shape:
		r.counterpart = source.at
	default:
		r.replaced = true
	}
}
