package link

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/copse/copse/internal/datapath/kernel"
)

// A ring is one direction of a shared-memory link. Frames travel as pieces.
// Each piece takes one cell, which holds a small piece itself and otherwise
// points into the bulk area. The reader polls the cell that comes next, so a
// small frame costs it one trip between cores.
//
// The other end is another process, so whatever is read from a ring is checked
// before it is used as an index.
type ring struct {
	// released counts the cells that the reader is done with.
	released atomic.Uint32
	_        [linePair - 4]byte
	// The two ends set these before they sleep, and clear each other's to
	// claim the duty of waking them.
	readerAsleep, writerAsleep atomic.Bool
	// readerGone is set when the reader shuts the link.
	readerGone atomic.Bool
	_          [linePair - 12]byte
	cells      [cellCount]cell
}

type cell struct {
	// sequence is the cell's number in the stream, from 1. Storing it publishes
	// the rest.
	sequence       atomic.Uint32
	length, offset uint32
	_              uint32
	header         [headerSize]byte
	inline         [inlineSize]byte
	// prefetch is always 0. Polling it too has both cache lines fetched at once.
	prefetch atomic.Uint32
	_        uint32
}

const (
	// linePair is two cache lines, which processors fetch as a pair.
	linePair   = 128
	inlineSize = linePair - 24 - headerSize
	cellCount  = 64
	// ringSize is the room for a ring, in whole pages. Its bulk area follows.
	ringSize = (int(unsafe.Sizeof(ring{})) + 4095) &^ 4095
	// maxPiece lets the reader start on a payload while the rest is written.
	maxPiece = 32 << 10
)

var errBadCell = errors.New("a frame points outside its shared memory")

func ringAt(memory []byte) (r *ring, bulk []byte) {
	return (*ring)(unsafe.Pointer(&memory[0])), memory[ringSize:]
}

// A ringWriter is the sending end of a ring.
type ringWriter struct {
	*ring
	bulk []byte
	// written counts published cells, and freed is released as last seen.
	written, freed uint32
	// Positions in the bulk area never wrap: head is where the next
	// piece goes, and starts holds what head was when each cell was taken.
	head   int64
	starts [cellCount]int64
}

// put publishes the first piece of payload, if there is room.
func (w *ringWriter) put(h *Header, payload []byte) (n int, ok bool) {
	n = min(len(payload), maxPiece)
	at, ok := w.place(n)
	if !ok {
		w.freed = w.released.Load()
		at, ok = w.place(n)
	}
	if !ok {
		return 0, false
	}
	c := &w.cells[w.written%cellCount]
	if n <= inlineSize {
		w.starts[w.written%cellCount] = w.head
		copy(c.inline[:], payload)
	} else {
		offset := int(at) & (len(w.bulk) - 1)
		kernel.CopyToShared(w.bulk[offset:], payload[:n])
		c.offset = uint32(offset)
		w.starts[w.written%cellCount] = at
		w.head = at + int64(n+linePair-1)&^(linePair-1)
	}
	c.length = uint32(n)
	h.encode(&c.header)
	w.written++
	c.sequence.Store(w.written)
	// Writing to the next cell now fetches its lines while there is nothing to do.
	if w.written-w.freed < cellCount {
		next := &w.cells[w.written%cellCount]
		next.offset, next.inline[inlineSize-1] = 0, 0
	}
	return n, true
}

// place finds a cell and, for a piece that needs it, a stretch of the bulk
// area that does not wrap.
func (w *ringWriter) place(n int) (at int64, ok bool) {
	if w.written-w.freed >= cellCount {
		return 0, false
	}
	if n <= inlineSize {
		return 0, true
	}
	size := int64(len(w.bulk))
	at = w.head
	if offset := at & (size - 1); offset+int64(n) > size {
		at += size - offset
	}
	return at, w.written == w.freed || at+int64(n)-w.starts[w.freed%cellCount] <= size
}

// mayHaveRoom reports whether the reader has released a cell since put failed.
func (w *ringWriter) mayHaveRoom() bool { return w.released.Load() != w.freed }

// A ringReader is the receiving end of a ring.
type ringReader struct {
	*ring
	bulk []byte
	read uint32 // cells released
}

// arrived returns the next cell, once it is published.
func (r *ringReader) arrived() *cell {
	c := &r.cells[r.read%cellCount]
	c.prefetch.Load()
	if c.sequence.Load() != r.read+1 {
		return nil
	}
	return c
}

// piece returns a cell's bytes, which belong to a payload that has rest to go.
func (r *ringReader) piece(c *cell, rest int) ([]byte, error) {
	length, offset := int(c.length), int(c.offset)
	switch {
	case length != min(rest, maxPiece):
		return nil, errBadCell
	case length <= inlineSize:
		return c.inline[:length], nil
	case offset < 0 || offset > len(r.bulk)-length:
		return nil, errBadCell
	}
	return r.bulk[offset : offset+length], nil
}

// release frees the cell that arrived, and reports whether the writer can tell. It
// is told of bulk memory at once, and of cells with inline data in batches.
func (r *ringReader) release(length int) bool {
	r.read++
	if length <= inlineSize && r.read%(cellCount/4) != 0 {
		return false
	}
	r.released.Store(r.read)
	return true
}
