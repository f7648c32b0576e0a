package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

// A decoder reads one Binary encoding into variables that are zero. It trusts nothing in the data.
type decoder struct {
	data   []byte
	offset int
	// view: numeric slices are parts of data, and not copies.
	view  bool
	depth int
	// unclaimed is the data's size less the shortest encodings of all the variables made so
	// far. Comparing a count with the bytes left would let nested slices each claim them all.
	unclaimed int

	// If nextBlock is set, data lacks the blocks. They have blockBytes, of which blocksRead precede offset.
	nextBlock              func(size int) ([]byte, error)
	blockBytes, blocksRead int
}

var (
	errTruncated = errors.New("the data ends early")
	errDamaged   = errors.New("the data is damaged")
)

func (d *decoder) whole(s *schema, at unsafe.Pointer) error {
	d.offset, d.unclaimed = headerSize, d.size()-headerSize
	err := d.value(s, at)
	if err == nil && d.position() < d.size() {
		return fmt.Errorf("%d bytes follow the value", d.size()-d.position())
	}
	return err
}

// size and position are those in the whole encoding, blocks included.
func (d *decoder) size() int     { return len(d.data) + d.blockBytes }
func (d *decoder) position() int { return d.offset + d.blocksRead }

func (d *decoder) value(s *schema, at unsafe.Pointer) error {
	switch {
	case s.raw:
		data, err := d.take(s.minSize)
		copy(s.memory(at, 1), data)
		return err
	case s.marshaler != nil:
		return d.unmarshal(s, at)
	case s.empty:
		_, err := d.count(0)
		return err
	case s.kind == reflect.Bool:
		n, err := d.count(1)
		*(*bool)(at) = n == 1
		return err
	case s.kind == reflect.String:
		data, err := d.counted()
		*(*string)(at) = string(data)
		return err
	case s.kind == reflect.Struct:
		for _, f := range s.fields {
			if err := d.value(f.schema, unsafe.Add(at, f.offset)); err != nil {
				return err
			}
		}
		return nil
	case s.kind == reflect.Array:
		return d.elements(s.elem, at, s.typ.Len())
	case s.kind == reflect.Pointer, s.kind == reflect.Slice, s.kind == reflect.Map:
		return d.follow(s, at)
	}
	return d.number(s, at)
}

func (d *decoder) take(size int) ([]byte, error) {
	if size > len(d.data)-d.offset {
		return nil, errTruncated
	}
	d.offset += size
	return d.data[d.offset-size : d.offset], nil
}

// count reads a varint that is at most limit.
func (d *decoder) count(limit int) (int, error) {
	n, size := binary.Uvarint(d.data[d.offset:])
	switch {
	case size == 0:
		return 0, errTruncated
	case size < 0, n > uint64(limit), size > 1 && d.data[d.offset+size-1] == 0:
		return 0, errDamaged
	}
	d.offset += size
	return int(n), nil
}

// counted reads a count, and as many bytes.
func (d *decoder) counted() ([]byte, error) {
	size, err := d.count(len(d.data))
	if err != nil {
		return nil, err
	}
	return d.take(size)
}

// claim must precede the allocation of count variables whose encodings have at least minSize bytes.
func (d *decoder) claim(count, minSize int) error {
	if count > d.unclaimed/minSize {
		return errTruncated
	}
	d.unclaimed -= count * minSize
	return nil
}

// number is for a number whose memory is not its encoding.
func (d *decoder) number(s *schema, at unsafe.Pointer) error {
	data, err := d.take(s.minSize)
	if err != nil {
		return err
	}
	fits := true
	switch s.kind {
	case reflect.Int:
		n := int64(binary.LittleEndian.Uint64(data))
		*(*int)(at), fits = int(n), int64(int(n)) == n
	case reflect.Uint, reflect.Uintptr:
		n := binary.LittleEndian.Uint64(data)
		*(*uint)(at), fits = uint(n), uint64(uint(n)) == n
	default:
		copy(s.memory(at, 1), data)
		swapBytes(s, s.memory(at, 1))
	}
	if !fits {
		return fmt.Errorf("a number is too large for this processor's %v", s.kind)
	}
	return nil
}

func (d *decoder) unmarshal(s *schema, at unsafe.Pointer) (err error) {
	data, err := d.counted()
	if err != nil {
		return err
	}
	// The method may not expect damaged data, and may keep what it is given.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v: panic: %v", s.typ, r)
		}
	}()
	if err := s.marshaler.unmarshal(reflect.NewAt(s.typ, at).Interface(), bytes.Clone(data)); err != nil {
		return fmt.Errorf("%v: %w", s.typ, err)
	}
	return nil
}

func (d *decoder) elements(elem *schema, first unsafe.Pointer, length int) error {
	for i := range length {
		if err := d.value(elem, elem.element(first, i)); err != nil {
			return err
		}
	}
	return nil
}

// follow decodes a pointer, slice or map.
func (d *decoder) follow(s *schema, at unsafe.Pointer) error {
	n, err := d.count(d.size())
	switch {
	case err != nil, n == 0:
		return err
	case d.depth == maxDepth:
		return errTooDeep
	}
	d.depth++
	switch {
	case s.kind == reflect.Slice:
		err = d.slice(s, at, n-1)
	case s.kind == reflect.Map:
		err = d.entries(s, at, n-1)
	case n == 1:
		err = d.pointer(s.elem, (*unsafe.Pointer)(at))
	default:
		err = errDamaged
	}
	d.depth--
	return err
}

func (d *decoder) pointer(elem *schema, dst *unsafe.Pointer) error {
	if err := d.claim(1, elem.minSize); err != nil {
		return err
	}
	*dst = reflect.New(elem.typ).UnsafePointer()
	return d.value(elem, *dst)
}

// noElements is what an empty slice points to, so that it is not nil.
var noElements [0]uint64

func (d *decoder) slice(s *schema, at unsafe.Pointer, length int) error {
	header, elem := (*sliceHeader)(at), s.elem
	if length == 0 {
		header.first = unsafe.Pointer(&noElements)
		return nil
	}
	for range elem.padding(d.position()) {
		if _, err := d.count(0); err != nil {
			return err
		}
	}
	if err := d.claim(length, elem.minSize); err != nil {
		return err
	}
	if !elem.raw {
		s.variable(at).Grow(length)
		header.length, header.capacity = length, length
		return d.elements(elem, header.first, length)
	}
	memory, err := d.numbers(length * elem.minSize)
	if err == nil {
		*header = sliceHeader{unsafe.Pointer(&memory[0]), length, length}
	}
	return err
}

// numbers returns the memory for a numeric slice.
func (d *decoder) numbers(size int) ([]byte, error) {
	if d.nextBlock != nil && size >= minBlock {
		if size > d.blockBytes-d.blocksRead {
			return nil, errTruncated
		}
		d.blocksRead += size
		return d.nextBlock(size)
	}
	memory, err := d.take(size)
	if d.view {
		return memory, err
	}
	// Unlike a new slice of the right type, a clone is not zeroed first. The allocator aligns it to 8 bytes.
	return bytes.Clone(memory), err
}

func (d *decoder) entries(s *schema, at unsafe.Pointer, length int) error {
	if err := d.claim(length, s.key.minSize+s.elem.minSize); err != nil {
		return err
	}
	m := reflect.MakeMapWithSize(s.typ, length)
	s.variable(at).Set(m)
	if length == 0 {
		return nil
	}
	key, element := reflect.New(s.key.typ), reflect.New(s.elem.typ)
	var lastKey []byte
	for range length {
		start := d.offset
		if err := d.value(s.key, key.UnsafePointer()); err != nil {
			return err
		}
		if bytes.Compare(lastKey, d.data[start:d.offset]) >= 0 {
			return errDamaged
		}
		lastKey = d.data[start:d.offset]
		if err := d.value(s.elem, element.UnsafePointer()); err != nil {
			return err
		}
		m.SetMapIndex(key.Elem(), element.Elem())
		key.Elem().SetZero()
		element.Elem().SetZero()
	}
	if m.Len() != length {
		return errors.New("two keys of a map decode to the same value")
	}
	return nil
}
