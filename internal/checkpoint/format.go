package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

const (
	magic        = "copse checkpoint\x00"
	format       = 1
	prefixSize   = len(magic) + 4
	checksumSize = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Each gives a cause and a remedy, to which Load adds another.
var (
	errForeign = errors.New("it does not begin as a Copse checkpoint does; choose another folder")
	errDamaged = errors.New("it is damaged or cut short; restore it from a copy")
)

// encode returns the file in pieces, so as not to copy a large state.
func (f File) encode(state []byte) [][]byte {
	head := binary.BigEndian.AppendUint32([]byte(magic), format)
	number := func(n int) { head = binary.BigEndian.AppendUint64(head, uint64(n)) }
	field := func(s string) {
		number(len(s))
		head = append(head, s...)
	}
	field(f.Group)
	number(len(f.Args))
	for _, arg := range f.Args {
		field(arg)
	}
	field(f.State)
	number(len(state))
	sum := crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, state)
	return [][]byte{head, state, binary.BigEndian.AppendUint32(nil, sum)}
}

// decode returns what data was saved with, and the state as a part of data.
func decode(data []byte) (saved File, state []byte, err error) {
	if !bytes.HasPrefix([]byte(magic), data[:min(len(data), len(magic))]) {
		return File{}, nil, errForeign
	}
	if len(data) < prefixSize+checksumSize {
		return File{}, nil, errDamaged
	}
	v := binary.BigEndian.Uint32(data[len(magic):])
	if v > format {
		return File{}, nil, fmt.Errorf("it claims format %d, and this Copse reads format %d; use the newer Copse that saved it", v, format)
	}
	end := len(data) - checksumSize
	if v != format || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return File{}, nil, errDamaged
	}

	r := reader{rest: data[prefixSize:end]}
	saved.Group = string(r.field())
	for range r.length(8) {
		arg := r.field()
		if r.failed {
			break
		}
		saved.Args = append(saved.Args, string(arg))
	}
	saved.State = string(r.field())
	state = r.field()
	if r.failed || len(r.rest) > 0 {
		return File{}, nil, errDamaged
	}
	return saved, state, nil
}

// A reader yields nothing more once it has failed.
type reader struct {
	rest   []byte
	failed bool
}

// length reads a count of items, which must fit in the rest at itemSize each.
func (r *reader) length(itemSize int) int {
	if len(r.rest) >= 8 {
		n := binary.BigEndian.Uint64(r.rest)
		if r.rest = r.rest[8:]; n <= uint64(len(r.rest)/itemSize) {
			return int(n)
		}
	}
	r.rest, r.failed = nil, true
	return 0
}

func (r *reader) field() []byte {
	n := r.length(1)
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}
