package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"
)

// An encoder makes one Binary encoding at a time. It leaves large numeric slices where
// they are until the size of the whole is known, so that each is copied only once.
type encoder struct {
	// variable gives the value an address without allocating.
	variable unsafe.Pointer
	// buf is the encoding, less the blocks.
	buf        []byte
	blocks     []block
	blockBytes int

	// depth counts the references that are being followed, and ancestors[i] is number 2^i of them.
	depth     int
	ancestors [14]reference
}

// A block is the memory of a numeric slice, and its offset in the whole encoding.
type block struct {
	offset int
	memory []byte
}

// minBlock is the size in bytes below which a second copy is cheaper than a block.
const minBlock = 256

// A reference identifies what a pointer, slice or map refers to.
type reference struct {
	schema  *schema
	address uintptr
	length  int
}

func (e *encoder) size() int { return len(e.buf) + e.blockBytes }

func (e *encoder) reset() {
	clear(e.blocks)
	e.buf, e.blocks, e.blockBytes = e.buf[:0], e.blocks[:0], 0
}

// writeTo fills out, which has the encoding's size.
func (e *encoder) writeTo(out []byte) {
	rest, offset := e.buf, 0
	for _, b := range e.blocks {
		rest = rest[copy(out[offset:b.offset], rest):]
		if !b.isIn(out) {
			copy(out[b.offset:], b.memory)
		}
		offset = b.offset + len(b.memory)
	}
	copy(out[offset:], rest)
}

func (b block) isIn(out []byte) bool { return &out[b.offset] == &b.memory[0] }

func (e *encoder) blocksAreIn(out []byte) bool {
	return !slices.ContainsFunc(e.blocks, func(b block) bool { return !b.isIn(out) })
}

func (e *encoder) value(s *schema, at unsafe.Pointer) error {
	switch {
	case s.raw, s.kind == reflect.Bool && s.marshaler == nil:
		e.buf = append(e.buf, s.memory(at, 1)...)
	case s.marshaler != nil:
		data, err := s.marshaler.marshal(reflect.NewAt(s.typ, at).Interface())
		if err != nil {
			return fmt.Errorf("%v: %w", s.typ, err)
		}
		e.count(len(data))
		e.buf = append(e.buf, data...)
	case s.empty:
		e.buf = append(e.buf, 0)
	case s.kind == reflect.String:
		e.count(len(*(*string)(at)))
		e.buf = append(e.buf, *(*string)(at)...)
	case s.kind == reflect.Struct:
		for _, f := range s.fields {
			if err := e.value(f.schema, unsafe.Add(at, f.offset)); err != nil {
				return err
			}
		}
	case s.kind == reflect.Array:
		return e.elements(s.elem, at, s.typ.Len())
	case s.kind == reflect.Pointer, s.kind == reflect.Slice, s.kind == reflect.Map:
		return e.follow(s, at)
	default:
		e.number(s, at)
	}
	return nil
}

func (e *encoder) count(n int) { e.buf = binary.AppendUvarint(e.buf, uint64(n)) }

// number is for a number whose memory is not its encoding.
func (e *encoder) number(s *schema, at unsafe.Pointer) {
	switch s.kind {
	case reflect.Int:
		e.buf = binary.LittleEndian.AppendUint64(e.buf, uint64(*(*int)(at)))
	case reflect.Uint, reflect.Uintptr:
		e.buf = binary.LittleEndian.AppendUint64(e.buf, uint64(*(*uint)(at)))
	default:
		e.buf = append(e.buf, s.memory(at, 1)...)
		swapBytes(s, e.buf[len(e.buf)-s.minSize:])
	}
}

// swapBytes changes the byte order of a number.
func swapBytes(s *schema, number []byte) {
	if s.kind == reflect.Complex64 || s.kind == reflect.Complex128 {
		slices.Reverse(number[len(number)/2:])
		number = number[:len(number)/2]
	}
	slices.Reverse(number)
}

func (e *encoder) elements(elem *schema, first unsafe.Pointer, length int) error {
	for i := range length {
		if err := e.value(elem, elem.element(first, i)); err != nil {
			return err
		}
	}
	return nil
}

// follow encodes a pointer, slice or map. The first word of each is nil only if it is.
func (e *encoder) follow(s *schema, at unsafe.Pointer) error {
	target := *(*unsafe.Pointer)(at)
	if target == nil {
		e.count(0)
		return nil
	}
	r := reference{schema: s, address: uintptr(target)}
	if s.kind == reflect.Slice {
		r.length = (*sliceHeader)(at).length
	}
	err := e.descend(r)
	if err != nil {
		return err
	}
	switch s.kind {
	case reflect.Pointer:
		e.count(1)
		err = e.value(s.elem, target)
	case reflect.Slice:
		err = e.slice(s.elem, target, r.length)
	default:
		err = e.entries(s, s.variable(at))
	}
	e.depth--
	return err
}

// descend finds cycles by Brent's method, within a few turns, and so long before
// maxDepth copies of a large value could fill the memory.
func (e *encoder) descend(r reference) error {
	switch {
	case e.depth == maxDepth:
		return errTooDeep
	case e.depth > 0 && e.ancestors[bits.Len(uint(e.depth))-1] == r:
		return fmt.Errorf("it has a cycle through a %v", r.schema.typ)
	}
	e.depth++
	if e.depth&(e.depth-1) == 0 {
		e.ancestors[bits.Len(uint(e.depth))-1] = r
	}
	return nil
}

func (e *encoder) slice(elem *schema, first unsafe.Pointer, length int) error {
	e.count(length + 1)
	if length == 0 {
		return nil
	}
	for range elem.padding(e.size()) {
		e.buf = append(e.buf, 0)
	}
	if !elem.raw {
		return e.elements(elem, first, length)
	}
	memory := elem.memory(first, length)
	if len(memory) < minBlock {
		e.buf = append(e.buf, memory...)
		return nil
	}
	e.blocks = append(e.blocks, block{e.size(), memory})
	e.blockBytes += len(memory)
	return nil
}

var errEqualKeys = errors.New("two keys of a map have the same encoding")

func (e *encoder) entries(s *schema, m reflect.Value) error {
	type entry struct{ keyStart, keyEnd, index int }
	length := m.Len()
	e.count(length + 1)
	entries := make([]entry, 0, length)
	key, elements := reflect.New(s.key.typ), reflect.MakeSlice(reflect.SliceOf(s.elem.typ), length, length)

	// A key holds no slice, so its encoding has no padding or block, and can be moved.
	start := len(e.buf)
	for i := m.MapRange(); i.Next(); {
		key.Elem().SetIterKey(i)
		elements.Index(len(entries)).SetIterValue(i)
		keyStart := len(e.buf) - start
		if err := e.value(s.key, key.UnsafePointer()); err != nil {
			return err
		}
		entries = append(entries, entry{keyStart, len(e.buf) - start, len(entries)})
	}
	keys := bytes.Clone(e.buf[start:])
	e.buf = e.buf[:start]
	compare := func(a, b entry) int { return bytes.Compare(keys[a.keyStart:a.keyEnd], keys[b.keyStart:b.keyEnd]) }
	slices.SortFunc(entries, compare)

	for i, entry := range entries {
		if i > 0 && compare(entries[i-1], entry) == 0 {
			return errEqualKeys
		}
		e.buf = append(e.buf, keys[entry.keyStart:entry.keyEnd]...)
		if err := e.value(s.elem, s.elem.element(elements.UnsafePointer(), entry.index)); err != nil {
			return err
		}
	}
	return nil
}
