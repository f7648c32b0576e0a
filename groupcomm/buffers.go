package groupcomm

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/copse/copse/codec"
)

// buffers lends an operator the memory for a call's encoded values. Between calls
// that memory is in a pool, where other operators and the garbage collector can take it.
type buffers struct {
	// set is nil between calls. Its first lent buffers are in use.
	set  *[][]byte
	lent int
	// encodedSize is that of the last encoding, and so a guess at that of the next.
	encodedSize int
}

var bufferSets = sync.Pool{New: func() any { return new([][]byte) }}

// minBuffer gives every buffer an address of its own, aligned for any number.
const minBuffer = 64

// Buffer returns size bytes, whose contents are unspecified.
func (b *buffers) Buffer(size int) []byte {
	if b.set == nil {
		b.set = bufferSets.Get().(*[][]byte)
	}
	if b.lent == len(*b.set) {
		*b.set = append(*b.set, nil)
	}
	unused := (*b.set)[b.lent:]
	b.lent++
	if i := slices.IndexFunc(unused, func(buffer []byte) bool { return cap(buffer) >= max(size, minBuffer) }); i >= 0 {
		unused[0], unused[i] = unused[i], unused[0]
	} else {
		unused[0] = make([]byte, minBuffer+size+size/8) // sizes may creep up from call to call
	}
	return unused[0][:size]
}

// index returns the place of the lent buffer that data is the start of, or -1.
func (b *buffers) index(data []byte) int {
	if b.set == nil {
		return -1
	}
	return slices.IndexFunc((*b.set)[:b.lent], func(buffer []byte) bool { return &buffer[0] == unsafe.SliceData(data) })
}

func (b *buffers) isLent(data []byte) bool { return b.index(data) >= 0 }

// free takes back the buffer that data is in, if there is one.
func (b *buffers) free(data []byte) {
	if i := b.index(data); i >= 0 {
		b.lent--
		set := *b.set
		set[i], set[b.lent] = set[b.lent], set[i]
	}
}

func (b *buffers) freeAll() {
	if b.set != nil {
		bufferSets.Put(b.set)
		b.set, b.lent = nil, 0
	}
}

// encodeInBuffer returns the encoding of v, which is in a lent buffer unless it has outgrown the guess.
func encodeInBuffer[T any](b *buffers, c codec.Codec[T], v T) ([]byte, error) {
	buffer := b.Buffer(b.encodedSize)[:0]
	data, err := c.Append(buffer, v)
	b.encodedSize = len(data)
	if unsafe.SliceData(data) != unsafe.SliceData(buffer) {
		b.free(buffer)
	}
	return data, err
}
