package replica

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// A slot is a variable within a state.
type slot struct {
	*shape
	at unsafe.Pointer
	// counterpart is the variable at the same path in the state that is to be replaced,
	// if there is one.
	counterpart unsafe.Pointer
	path        path
	box         *box
	// private: it is inside a type that marshals itself, or hidden from the codec.
	private bool
}

// A box is a copy of a map's element or of what an interface holds, since those
// have no address.
type box struct {
	contents reflect.Value
	// holder is the map or the interface variable, and outer the box that it is in.
	holder, key reflect.Value
	outer       *box
}

// changed stores the box that a slot is in, and those around that.
func (s *slot) changed() {
	for b := s.box; b != nil; b = b.outer {
		if b.key.IsValid() {
			b.holder.SetMapIndex(b.key, b.contents)
			return // a map is a reference, so what holds it has not changed
		}
		b.holder.Set(b.contents)
	}
}

// A header is the value of a slice, and stands for that of a pointer or map too.
type header struct {
	start            unsafe.Pointer
	length, capacity int
}

func (h header) address() uintptr { return uintptr(h.start) }

// read returns the value of the pointer, slice or map at an address, which may be nil.
func (s *shape) read(at unsafe.Pointer) header {
	switch {
	case at == nil || *(*unsafe.Pointer)(at) == nil:
		return header{}
	case s.kind == reflect.Slice:
		return *(*header)(at)
	}
	return header{*(*unsafe.Pointer)(at), 1, 1}
}

// A reference is a pointer, slice or map that is not nil.
type reference struct {
	slot
	header
	// replaced: the counterpart's memory is not this reference's to take.
	replaced bool
}

// unit is the size of an element. A map's first byte stands for all of it.
func (r *reference) unit() uintptr {
	if r.kind == reflect.Map {
		return 1
	}
	return r.elem().size
}

func (r *reference) extent() uintptr { return uintptr(r.length) * r.unit() }

// spare returns the memory that would be left of h's capacity if it held r's elements.
func (r *reference) spare(h header) span {
	return span{h.address() + r.extent(), h.address() + uintptr(h.capacity)*r.unit()}
}

// target returns what the counterpart refers to.
func (r *reference) target() header { return r.read(r.counterpart) }

// point changes the variable, and leaves r to describe what it was.
func (r *reference) point(h header) {
	switch {
	case h == r.header:
		return
	case r.kind == reflect.Slice:
		*(*header)(r.at) = h
	default:
		*(*unsafe.Pointer)(r.at) = h.start
	}
	r.changed()
}

// A walker finds the references in a state, in an order that depends on its value alone.
type walker struct {
	references []*reference
	locals     []slot
	// discards: the caller needs no references, so the walk reuses their memory.
	discards bool
	// mark, if set, sees each reference and interface, nil or not, before the walker reads it,
	// and each float outside a slice or array. It sees nothing that is private.
	mark func(slot)
	// follow, if set, says whether to look at what a reference refers to.
	follow func(*reference) bool
	// With nameParts, which begin with the root's name, the walk finds the name of the wanted path.
	nameParts []string
	wanted    path
	name      string

	entered map[referent]bool
	spare   []reference
}

func byPath(references []*reference) map[path]*reference {
	m := make(map[path]*reference, len(references))
	for _, r := range references {
		m[r.path] = r
	}
	return m
}

type referent struct {
	start  unsafe.Pointer
	length int
	*shape
}

// rootOf returns a pointer to a state as the reference with which walks begin.
func rootOf(s *shape, state, counterpart unsafe.Pointer) slot {
	return slot{shape: s.shapeOf(reflect.PointerTo(s.typ)), at: unsafe.Pointer(&state), counterpart: unsafe.Pointer(&counterpart)}
}

// nameOf returns a path as a program would write it, such as Model.Layers[2].
func nameOf(root slot, p path) string {
	w := walker{wanted: p, name: "a part of " + root.elem().typ.String(), nameParts: []string{root.elem().typ.String()}}
	w.visit(root)
	return w.name
}

func (w *walker) mustVisit(s *shape) bool { return s.hasSlots || s.hasFloatFields && w.mark != nil }

// visitPart is visit for the part of a value that the format and its argument name.
func visitPart[A any](w *walker, part slot, format string, argument A) {
	if w.nameParts == nil {
		w.visit(part)
		return
	}
	w.nameParts = append(w.nameParts, fmt.Sprintf(format, argument))
	w.visit(part)
	w.nameParts = w.nameParts[:len(w.nameParts)-1]
}

// recordName takes the path of the present variable, or of a field of it.
func (w *walker) recordName(p path, field string) {
	if w.nameParts != nil && p == w.wanted {
		w.name = strings.TrimSuffix(strings.Join(w.nameParts, "")+"."+field, ".")
	}
}

func (w *walker) visit(s slot) {
	s.private = s.private || s.marshalsItself
	switch s.kind {
	case reflect.Struct:
		w.visitFields(s)
	case reflect.Array:
		w.visitElements(s, header{start: s.at, length: s.typ.Len()}, header{start: s.counterpart, length: s.typ.Len()})
	case reflect.Interface:
		w.visitInterface(s)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		w.visitReference(s)
	}
}

func (w *walker) visitFields(s slot) {
	for i := range s.fields {
		f := &s.fields[i]
		if f.size == 0 || f.role == assigned {
			continue
		}
		part := slot{shape: f.shape, at: unsafe.Add(s.at, f.offset), path: s.path.then(f.step), box: s.box, private: s.private || f.private}
		if s.counterpart != nil {
			part.counterpart = unsafe.Add(s.counterpart, f.offset)
		}
		switch {
		case f.role == local, f.role == skipped && !s.private:
			w.recordName(part.path, f.name)
			w.locals = append(w.locals, part)
		case f.isFloat() && w.mark != nil && !part.private:
			w.mark(part)
		case w.mustVisit(f.shape):
			visitPart(w, part, ".%s", f.name)
		}
	}
}

func (w *walker) visitElements(s slot, row, counterparts header) {
	part := slot{shape: s.elem(), box: s.box, private: s.private}
	if !w.mustVisit(part.shape) {
		return
	}
	for i := range row.length {
		part.at, part.counterpart, part.path = part.element(row.start, i), nil, s.path.then(uint64(i))
		if counterparts.start != nil && i < counterparts.length {
			part.counterpart = part.element(counterparts.start, i)
		}
		if s.kind == reflect.Pointer {
			w.visit(part)
		} else {
			visitPart(w, part, "[%d]", i)
		}
	}
}

func (w *walker) visitInterface(s slot) {
	if w.mark != nil && !s.private {
		w.mark(s)
	}
	holder := s.value(s.at)
	if holder.IsNil() {
		return
	}
	held := s.shapeOf(holder.Elem().Type())
	if !w.mustVisit(held) {
		return
	}
	part := slot{shape: held, at: held.copyOf(holder.Elem()), path: s.path.then(0), private: s.private}
	part.box = &box{contents: held.value(part.at), holder: holder, outer: s.box}
	if s.counterpart != nil {
		if counterpart := s.value(s.counterpart).Elem(); counterpart.IsValid() && counterpart.Type() == held.typ {
			part.counterpart = held.copyOf(counterpart)
		}
	}
	w.visit(part)
}

func (w *walker) visitReference(s slot) {
	if w.mark != nil && !s.private {
		w.mark(s)
	}
	h := s.read(s.at)
	if h.start == nil || s.kind != reflect.Map && s.elem().size == 0 {
		return
	}
	if w.mark != nil && !s.private && s.kind == reflect.Pointer && s.elem().isFloat() {
		w.mark(slot{shape: s.elem(), at: h.start, path: s.path.then(0)})
	}
	if len(w.spare) == 0 {
		w.spare = make([]reference, min(len(w.references)+4, 1024))
	}
	spare, r := w.spare, &w.spare[0]
	*r, w.spare = reference{slot: s, header: h}, w.spare[1:]
	if !w.discards {
		w.references = append(w.references, r)
	}
	w.recordName(s.path, "")
	if w.follow == nil || w.follow(r) {
		w.enter(r)
	}
	if w.discards {
		w.spare = spare
	}
}

// enter visits what a reference refers to, unless the walker has been there.
func (w *walker) enter(r *reference) {
	key := referent{r.start, r.length, r.shape}
	if !w.mustVisit(r.elem()) || w.entered[key] {
		return
	}
	if w.entered == nil {
		w.entered = map[referent]bool{}
	}
	w.entered[key] = true
	if r.kind == reflect.Map {
		w.visitEntries(r)
		return
	}
	outer := r.slot
	outer.box = nil
	w.visitElements(outer, r.header, r.target())
}

// visitEntries boxes all of a map's elements at once, and visits them in the order of their paths.
func (w *walker) visitEntries(r *reference) {
	type numbered struct {
		path  path
		index int
	}
	holder, elem := r.mapAt(r.start), r.elem()
	row := func(t reflect.Type) reflect.Value {
		return reflect.MakeSlice(reflect.SliceOf(t), holder.Len(), holder.Len())
	}
	keys, values := row(r.typ.Key()), row(elem.typ)
	entries := make([]numbered, 0, holder.Len())
	for entry := holder.MapRange(); entry.Next(); {
		i := len(entries)
		keys.Index(i).SetIterKey(entry)
		if p, ok := r.path.thenKey(keys.Index(i)); ok {
			values.Index(i).SetIterValue(entry)
			entries = append(entries, numbered{p, i})
		}
	}
	slices.SortFunc(entries, func(a, b numbered) int { return cmp.Compare(a.path, b.path) })

	boxes, counterpartMap := make([]box, len(entries)), r.mapAt(r.target().start)
	for i, e := range entries {
		key := keys.Index(e.index)
		boxes[i] = box{contents: values.Index(e.index), holder: holder, key: key}
		part := slot{shape: elem, at: elem.element(values.UnsafePointer(), e.index), path: e.path, box: &boxes[i], private: r.private}
		if counterpart := counterpartMap.MapIndex(key); counterpart.IsValid() {
			part.counterpart = elem.copyOf(counterpart)
		}
		visitPart(w, part, "[%#v]", key)
	}
}

// mapAt returns the map of this shape whose header starts there.
func (s *shape) mapAt(start unsafe.Pointer) reflect.Value { return s.value(unsafe.Pointer(&start)) }
