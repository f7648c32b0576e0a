package replica

import (
	"reflect"
	"unsafe"
)

// An adoption is a plan to move a decoded state into the memory of the present one.
type adoption struct {
	// moves are in order of their targets, which are apart from each other.
	moves []*move
	// empties are the slices of no length, which move nothing but may keep a capacity.
	empties []*reference
	locals  []slot
}

// A move copies decoded memory to its counterpart in the present state, and
// redirects the references to it.
type move struct {
	views []view
	// The memory is an array of length elements, and outer refers to one or more of them.
	outer    *reference
	length   int
	from, to unsafe.Pointer
	rank     rank
	order    int
}

// Of two moves with one target, that of the lower rank gets it.
type rank uint8

const (
	rootRank rank = iota
	fittingRank
	growingRank // it reaches into spare capacity
)

func (m *move) bounds() span { return spanOf(m.to, uintptr(m.length)*m.outer.unit()) }

// install changes the present state. It cannot fail, and uses up the decoded one.
func (a *adoption) install() {
	// The decoded state is first made to refer to the present one's memory, and
	// only then copied there, so that no counterpart is read after it has changed.
	for _, s := range a.locals {
		if v := s.value(s.at); s.counterpart != nil && v.IsZero() {
			v.Set(s.value(s.counterpart))
			s.changed()
		}
	}
	for _, r := range a.empties {
		if target := r.target(); target.start != nil && !r.private && !r.replaced {
			r.point(a.headerAt(target.start, r))
		}
	}
	for _, m := range a.moves {
		for _, v := range m.views {
			v.point(a.headerAt(unsafe.Add(m.to, v.offset), v.reference))
		}
	}
	for _, m := range a.moves {
		m.run()
	}
}

// headerAt returns the value that r has once it refers to start. A slice keeps its
// capacity, unless its length changes and an append would then run into the state.
func (a *adoption) headerAt(start unsafe.Pointer, r *reference) header {
	h, target := header{start, r.length, r.length}, r.target()
	if target.start == start && (target.length == r.length || overlapping(a.moves, r.spare(target)) < 0) {
		h.capacity = max(target.capacity, r.length)
	}
	return h
}

func (m *move) run() {
	if m.outer.kind != reflect.Map {
		m.outer.elem().copyElements(m.to, m.from, m.length)
		return
	}
	if m.to == m.from {
		return
	}
	to := m.outer.mapAt(m.to)
	to.Clear()
	for entry := m.outer.mapAt(m.from).MapRange(); entry.Next(); {
		to.SetMapIndex(entry.Key(), entry.Value())
	}
}
