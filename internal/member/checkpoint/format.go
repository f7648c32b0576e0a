package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

const (
	magic        = "copse checkpoint\x00"
	format       = 2
	prefixSize   = len(magic) + 4
	numberSize   = 8
	checksumSize = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Each gives a cause and a remedy, to which Load adds another.
var (
	errForeign = errors.New("it does not begin as a Copse checkpoint does; choose another folder")
	errDamaged = errors.New("it is damaged or cut short; restore it from a copy")
)

// A header says what a file was saved with.
type header struct {
	format           uint32
	group, stateType string
	args             []string
	job              uint64
	task             string
	fingerprint      *string
	inputs           []digest
}

// recordsInputs reports whether the header's list of inputs means anything.
func (h header) recordsInputs() bool { return h.format > 1 && h.fingerprint == nil }

func appendNumber(b []byte, n int) []byte { return binary.BigEndian.AppendUint64(b, uint64(n)) }

func appendFields(b []byte, fields ...string) []byte {
	for _, field := range fields {
		b = append(appendNumber(b, len(field)), field...)
	}
	return b
}

func (h header) encode() []byte {
	b := appendFields(nil, h.group)
	b = appendFields(appendNumber(b, len(h.args)), h.args...)
	b = appendFields(b, h.stateType)
	b = appendFields(binary.BigEndian.AppendUint64(b, h.job), h.task)
	if h.fingerprint == nil {
		b = appendNumber(b, 0)
	} else {
		b = appendFields(appendNumber(b, 1), *h.fingerprint)
	}
	b = appendNumber(b, len(h.inputs))
	for _, d := range h.inputs {
		b = appendFields(b, d.name, d.layout, d.stamp, d.content)
	}
	return b
}

// encode returns the file in pieces, so as not to copy a large state.
func encode(h header, state []byte) [][]byte {
	head := appendFields(binary.BigEndian.AppendUint32([]byte(magic), format), string(h.encode()))
	head = binary.BigEndian.AppendUint32(head, crc32.Checksum(head, castagnoli))
	head = appendNumber(head, len(state))
	sum := crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, state)
	return [][]byte{head, state, binary.BigEndian.AppendUint32(nil, sum)}
}

// formatOf returns the format of the file that begins with data.
func formatOf(data []byte) (uint32, error) {
	if !bytes.HasPrefix([]byte(magic), data[:min(len(data), len(magic))]) {
		return 0, errForeign
	}
	if len(data) < prefixSize+checksumSize {
		return 0, errDamaged
	}
	switch v := binary.BigEndian.Uint32(data[len(magic):]); {
	case v > format:
		return 0, fmt.Errorf("it claims format %d, and this Copse reads up to format %d; use the newer Copse that saved it", v, format)
	case v == 0:
		return 0, errDamaged
	default:
		return v, nil
	}
}

func endsInChecksum(data []byte) bool {
	end := len(data) - checksumSize
	return crc32.Checksum(data[:end], castagnoli) == binary.BigEndian.Uint32(data[end:])
}

// decode returns what data was saved with, and the state as a part of data.
func decode(data []byte) (h header, state []byte, err error) {
	v, err := formatOf(data)
	if err != nil {
		return header{}, nil, err
	}
	if !endsInChecksum(data) {
		return header{}, nil, errDamaged
	}
	body := data[:len(data)-checksumSize]
	r := reader{rest: body[prefixSize:]}
	if v == 1 {
		h = header{format: 1, group: r.text(), args: r.texts(), stateType: r.text()}
	} else {
		h, r.rest, err = decodeHeader(body)
	}
	state = r.field()
	if err != nil || r.failed || len(r.rest) > 0 {
		return header{}, nil, errDamaged
	}
	return h, state, nil
}

// decodeHeader takes the start of a file of format 2, and returns what follows the header's checksum.
func decodeHeader(data []byte) (h header, rest []byte, err error) {
	outer := reader{rest: data[prefixSize:]}
	r := reader{rest: outer.field()}
	end := len(data) - len(outer.rest) + checksumSize
	if end > len(data) || !endsInChecksum(data[:end]) {
		return header{}, nil, errDamaged
	}
	h = header{format: format, group: r.text(), args: r.texts(), stateType: r.text(), job: r.number(), task: r.text()}
	fingerprints := r.texts()
	if len(fingerprints) > 0 {
		h.fingerprint = &fingerprints[0]
	}
	for n := r.length(4 * numberSize); n > 0 && !r.failed; n-- {
		h.inputs = append(h.inputs, digest{name: r.text(), layout: r.text(), stamp: r.text(), content: r.text()})
	}
	if r.failed || len(r.rest) > 0 || len(fingerprints) > 1 {
		return header{}, nil, errDamaged
	}
	return h, data[end:], nil
}

// readStart returns up to n bytes from the start of a file.
func readStart(path string, n int64) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // to open a pipe would block
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err = file.Stat(); err != nil { // a saver may have replaced it meanwhile
		return nil, err
	}
	data := make([]byte, min(max(n, 0), info.Size()))
	_, err = io.ReadFull(file, data)
	return data, err
}

// readHeader reads none of the state. For a file of format 1 it gives only the format.
func readHeader(path string) (header, error) {
	const known = prefixSize + numberSize
	start, err := readStart(path, int64(known))
	if err != nil {
		return header{}, err
	}
	v, err := formatOf(start)
	if err != nil || v == 1 {
		return header{format: v}, err
	}
	r := reader{rest: start[prefixSize:]}
	if start, err = readStart(path, int64(r.number())+int64(known+checksumSize)); err != nil {
		return header{}, err
	}
	if len(start) < known {
		return header{}, errDamaged
	}
	h, _, err := decodeHeader(start)
	return h, err
}

// A reader yields nothing more once it has failed.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) number() uint64 {
	if len(r.rest) < numberSize {
		r.rest, r.failed = nil, true
		return 0
	}
	n := binary.BigEndian.Uint64(r.rest)
	r.rest = r.rest[numberSize:]
	return n
}

// length reads a count of items, which must fit in the rest at itemSize each.
func (r *reader) length(itemSize int) int {
	n := r.number()
	if n > uint64(len(r.rest)/itemSize) {
		r.rest, r.failed = nil, true
		return 0
	}
	return int(n)
}

func (r *reader) field() []byte {
	n := r.length(1)
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

func (r *reader) text() string { return string(r.field()) }

func (r *reader) texts() (list []string) {
	for n := r.length(numberSize); n > 0 && !r.failed; n-- {
		list = append(list, r.text())
	}
	return list
}
