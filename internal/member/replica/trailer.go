package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
)

// A layout follows the codec's bytes as a trailer:
//
//	the number of marks, and for each its path and value
//	the number of blocks, and for each the number of views, each a path, an offset and a length
//	the number of origins, and for each the present path, that at Join, and an index
//	the size of all that, in 8 little-endian bytes
//	trailerMagic
//
// The other numbers are uvarints.
const trailerMagic = "\x00copse layout 1\xff"

var errTrailer = errors.New("the layout that follows the encoded state is damaged")

func (l *layout) appendTo(data []byte) []byte {
	var trailer []byte
	put := func(numbers ...uint64) {
		for _, n := range numbers {
			trailer = binary.AppendUvarint(trailer, n)
		}
	}
	marked := slices.AppendSeq(slices.Collect(maps.Keys(l.marks)), maps.Keys(l.capacities))
	slices.Sort(marked)
	marked = slices.Compact(marked)
	put(uint64(len(marked)))
	for _, p := range marked {
		put(uint64(p), uint64(l.markAt(p)))
	}
	put(uint64(len(l.blocks)))
	for _, views := range l.blocks {
		put(uint64(len(views)))
		for _, v := range views {
			put(uint64(v.path), v.offset, v.length)
		}
	}
	put(uint64(len(l.origins)))
	for _, p := range slices.Sorted(maps.Keys(l.origins)) {
		put(uint64(p), uint64(l.origins[p].path), l.origins[p].index)
	}
	trailer = binary.LittleEndian.AppendUint64(trailer, uint64(len(trailer)))
	return append(data, append(trailer, trailerMagic...)...)
}

// split returns the codec's bytes, and the layout if there is one.
func split(data []byte) (encoded []byte, _ *layout, _ error) {
	rest, found := bytes.CutSuffix(data, []byte(trailerMagic))
	if !found {
		return data, nil, nil
	}
	end := len(rest) - 8
	if end < 0 || binary.LittleEndian.Uint64(rest[end:]) > uint64(end) {
		return nil, nil, errTrailer
	}
	start := end - int(binary.LittleEndian.Uint64(rest[end:]))
	l, err := parseLayout(rest[start:end])
	return rest[:start:start], l, err
}

func parseLayout(trailer []byte) (*layout, error) {
	valid := true
	next := func() uint64 {
		n, size := binary.Uvarint(trailer)
		valid = valid && size > 0
		trailer = trailer[max(size, 0):]
		return n
	}
	l := &layout{marks: map[path]mark{}, origins: map[path]origin{}}
	for n := next(); valid && n > 0; n-- {
		p := path(next())
		l.marks[p] = mark(next())
	}
	for n := next(); valid && n > 0; n-- {
		var views []placement
		for n := next(); valid && n > 0; n-- {
			v := placement{path(next()), next(), next()}
			valid = valid && v.offset <= math.MaxInt && v.length > 0
			views = append(views, v)
		}
		valid = valid && len(views) > 1
		l.blocks = append(l.blocks, views)
	}
	for n := next(); valid && n > 0; n-- {
		p := path(next())
		l.origins[p] = origin{path(next()), next()}
		valid = valid && p != 0
	}
	if !valid || len(trailer) > 0 {
		return nil, errTrailer
	}
	return l, nil
}
