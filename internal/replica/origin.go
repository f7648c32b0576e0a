package replica

// A program either changes the memory that its state began with, or puts other
// memory in its place. In the second case the first memory may be anything, such as
// the input rows that k-means starts from, and a newcomer must not write to it. So a
// layout says which references have left the memory that they had at Join.

// A start records where a state's references pointed at Join. It keeps none of that
// memory alive: if an address is reused, nothing referred to the old memory.
type start struct {
	addresses map[path]uintptr
	paths     map[typedAddress]path
}

type typedAddress struct {
	address uintptr
	*shape
}

func startOf(references []*reference) *start {
	s := &start{make(map[path]uintptr, len(references)), make(map[typedAddress]path, len(references))}
	for _, r := range references {
		s.addresses[r.path] = r.address()
		if at := (typedAddress{r.address(), r.shape}); s.paths[at] == nowhere {
			s.paths[at] = r.path
		}
	}
	return s
}

// nowhere is the origin of memory that was not in the state at Join. It is the
// root's path, which no other reference can have come from.
const nowhere path = 0

// origins returns, for each reference that has changed since Join, the path at
// which its memory was then.
func (s *start) origins(references []*reference) map[path]path {
	origins := map[path]path{}
	for _, r := range references {
		before, existed := s.addresses[r.path]
		if before == r.address() {
			continue
		}
		origin := nowhere
		if r.length > 0 {
			origin = s.paths[typedAddress{r.address(), r.shape}]
		}
		if existed || origin != nowhere {
			origins[r.path] = origin
		}
	}
	return origins
}

// A lineage tells a newcomer which of its memory belongs to each adopted reference.
type lineage struct {
	origins map[path]path
	// present holds the references of the newcomer's state.
	present map[path]*reference
	// unknown: the data came without a layout, so no memory is safe to write to.
	unknown bool
}

func lineageOf(l *layout, present []*reference) lineage {
	byPath := map[path]*reference{}
	if len(l.origins) > 0 {
		for _, r := range present {
			byPath[r.path] = r
		}
	}
	return lineage{origins: l.origins, present: byPath, unknown: l.guessed}
}

// trace gives r the twin that has its memory, or marks it as having none.
func (l *lineage) trace(r *reference) {
	origin, changed := l.origins[r.path]
	switch source := l.present[origin]; {
	case l.unknown:
		r.replaced = r.path != 0
	case !changed:
	case origin != nowhere && source != nil && source.shape == r.shape:
		r.twin = source.at
	default:
		r.replaced = true
	}
}
