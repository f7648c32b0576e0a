package replica

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// A layout is what codecs lose of a state, and what Decode puts back.
type layout struct {
	marks map[path]mark
	// capacities holds marks of hasSpare, which take the place of those in marks when the layout is stored.
	capacities map[path]mark
	// blocks lists, for each block, the views of it.
	blocks [][]placement
	// origins says where the memory of a reference was at Join, if elsewhere.
	origins map[path]origin
	// guessed: it is the layout of another state, and holds only where the values allow.
	guessed bool
}

// A placement is a view, in terms that another process understands.
type placement struct {
	path           path
	offset, length uint64
}

// layoutOf describes a state. It looks behind only those references that follow accepts.
func layoutOf(root slot, follow func(*reference) bool) (layout, []*reference) {
	l := layout{marks: map[path]mark{}, capacities: map[path]mark{}}
	w := walker{follow: follow, mark: func(s slot) {
		if m := markFor(s); m != 0 {
			l.marks[s.path] = m
		}
	}}
	w.visit(root)
	for _, b := range sharedBlocks(w.references) {
		views := make([]placement, len(b.views))
		for i, v := range b.views {
			views[i] = placement{v.path, uint64(v.offset), uint64(v.length)}
		}
		l.blocks = append(l.blocks, views)
	}
	return l, w.references
}

// forHolders returns the part of the layout that could change a member which has joined, and
// has equal values. Such a member keeps its memory, and with it its capacities.
func (l *layout) forHolders() *layout {
	return &layout{marks: l.marks, blocks: l.blocks}
}

// restore gives the layout to a state that has just been decoded.
func (l *layout) restore(root slot) error {
	w := walker{mark: l.restoreMark, discards: len(l.blocks) == 0}
	w.visit(root)
	if len(l.blocks) == 0 {
		return nil
	}
	references := byPath(w.references)
	var merges []merge
	for _, views := range l.blocks {
		m, conflict := l.planMerge(views, references)
		if conflict != nil {
			other := views[0].path
			if other == conflict.path {
				other = views[1].path
			}
			return fmt.Errorf("%s shares memory with %s, but does not come back from the codec in a form that can",
				nameOf(root, conflict.path), nameOf(root, other))
		}
		if m.memory != nil {
			merges = append(merges, m)
		}
	}
	// Views may hold views, so all are redirected before any is copied.
	for _, m := range merges {
		for _, v := range m.views {
			if start := unsafe.Add(m.memory, v.offset); start != v.start {
				v.point(header{start, v.length, v.length})
			}
		}
	}
	for _, m := range merges {
		m.fill()
	}
	return nil
}

// A merge makes the decoded copies of a block's views share memory again.
type merge struct {
	block
	memory unsafe.Pointer
	// isNew: no view covers the block, so it is put together from all of them.
	isNew bool
}

// planMerge returns a merge without memory if there is nothing to do.
func (l *layout) planMerge(views []placement, references map[path]*reference) (m merge, conflict *placement) {
	// Variables that merely began with one value are likely to have diverged since.
	mayHaveDiverged := l.guessed && !slices.ContainsFunc(views, func(p placement) bool {
		return p.offset != 0 || p.length != views[0].length
	})
	var total uintptr
	for i, p := range views {
		switch r := references[p.path]; {
		case r != nil && uint64(r.length) == p.length:
			m.views = append(m.views, view{r, uintptr(p.offset)})
			m.to = max(m.to, uintptr(p.offset)+r.extent())
			total += r.extent()
		case mayHaveDiverged, r == nil, r.length == 0:
			// The codec has dropped it, which is for the comparison to judge.
		default:
			return merge{}, &views[i]
		}
	}
	if len(m.views) < 2 || m.size() > total {
		return merge{}, nil
	}
	outer, ok := m.outermost()
	if !ok {
		return merge{}, &views[0]
	}
	m.memory, m.isNew = outer.start, !m.isCoveredBy(outer.reference)
	if m.isNew {
		length := int(m.size() / outer.unit())
		m.memory = reflect.MakeSlice(reflect.SliceOf(outer.elem().typ), length, length).UnsafePointer()
		m.fill()
	}
	for _, v := range m.views {
		switch {
		case !l.guessed && !v.private || m.agreesWith(v):
		case l.guessed:
			return merge{}, nil
		default:
			return merge{}, &placement{path: v.path}
		}
	}
	return m, nil
}

func (m *merge) fill() {
	if !m.isNew {
		return
	}
	for _, v := range m.views {
		v.elem().copyElements(unsafe.Add(m.memory, v.offset), v.start, v.length)
	}
}

// agreesWith reports whether the view would have the same value after the merge.
func (m *merge) agreesWith(v view) bool {
	c := comparison{strict: true}
	if v.kind == reflect.Map {
		return c.maps(v.shape, v.mapAt(m.memory), v.mapAt(v.start)) == nil
	}
	return c.rows(v.elem(), unsafe.Add(m.memory, v.offset), v.start, v.length) == nil
}
