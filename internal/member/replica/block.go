package replica

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"sort"
	"unsafe"
)

// A span is a range of addresses.
type span struct{ from, to uintptr }

func spanOf(start unsafe.Pointer, size uintptr) span {
	return span{uintptr(start), uintptr(start) + size}
}

func (s span) bounds() span  { return s }
func (s span) size() uintptr { return s.to - s.from }

// overlapping returns the index of the first item that overlaps s, or -1. The
// items are in order of address, and apart from each other.
func overlapping[T interface{ bounds() span }](items []T, s span) int {
	i := sort.Search(len(items), func(i int) bool { return items[i].bounds().to > s.from })
	if i == len(items) || max(items[i].bounds().from, s.from) >= min(items[i].bounds().to, s.to) {
		return -1
	}
	return i
}

// A block is memory that several references share.
type block struct {
	span
	// views are in the order of the walk.
	views []view
}

// A view is a reference to a block, at an offset in bytes.
type view struct {
	*reference
	offset uintptr
}

// sharedBlocks returns the blocks that a walk's references make, in order of address.
func sharedBlocks(references []*reference) []block {
	type numbered struct {
		span
		index int
	}
	spans := make([]numbered, 0, len(references))
	for i, r := range references {
		if r.length > 0 {
			spans = append(spans, numbered{spanOf(r.start, r.extent()), i})
		}
	}
	slices.SortFunc(spans, func(a, b numbered) int { return cmp.Compare(a.from, b.from) })
	var blocks []block
	for len(spans) > 0 {
		b, n := block{span: spans[0].span}, 1
		for ; n < len(spans) && spans[n].from < b.to; n++ {
			b.to = max(b.to, spans[n].to)
		}
		if n > 1 {
			slices.SortFunc(spans[:n], func(a, b numbered) int { return a.index - b.index })
			for _, s := range spans[:n] {
				b.views = append(b.views, view{references[s.index], s.from - b.from})
			}
			blocks = append(blocks, b)
		}
		spans = spans[n:]
	}
	return blocks
}

func (b *block) isCoveredBy(r *reference) bool { return r.extent() == b.size() }

// outermost returns a view in whose elements all the others lie, if the block is
// taken as an array of them. It prefers one that covers the block.
func (b *block) outermost() (_ view, ok bool) {
	for _, mustCover := range []bool{true, false} {
		rejected := map[*shape]bool{}
		for _, outer := range b.views {
			if rejected[outer.shape] || mustCover && !b.isCoveredBy(outer.reference) {
				continue
			}
			if b.isArrayOf(outer) {
				return outer, true
			}
			rejected[outer.shape] = true
		}
	}
	return view{}, false
}

func (b *block) isArrayOf(outer view) bool {
	length := int(b.size() / outer.unit())
	return !slices.ContainsFunc(b.views, func(v view) bool {
		if v.kind == reflect.Map || outer.kind == reflect.Map {
			return v.kind != outer.kind || v.offset != 0 || !v.typ.ConvertibleTo(outer.typ)
		}
		return !outer.elem().holds(length, v.offset, v.elem(), v.length)
	})
}

// copyElements copies length values. It goes in pieces, since the garbage collector
// cannot interrupt a copy, and writes no piece that is equal already.
func (s *shape) copyElements(to, from unsafe.Pointer, length int) {
	step := max(1, (4<<20)/int(s.size))
	for i := 0; i < length; i += step {
		to, from, n := s.element(to, i), s.element(from, i), min(step, length-i)
		switch {
		case bytes.Equal(s.bytes(to, n), s.bytes(from, n)):
		case s.flat:
			copy(s.bytes(to, n), s.bytes(from, n))
		case n == 1:
			s.value(to).Set(s.value(from))
		default:
			reflect.Copy(reflect.SliceAt(s.typ, to, n), reflect.SliceAt(s.typ, from, n))
		}
	}
}
