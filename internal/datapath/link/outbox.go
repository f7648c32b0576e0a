package link

import "github.com/copse/copse/internal/datapath/kernel"

// An outbox holds the large pieces of a payload that goes to several members of the host.
// Each is written once, and the cells of all those links point to it. The readers map the
// outbox read-only, and get its descriptor just before the first such cell.
//
// A slot is used again once every cell that points to it has been released, and in no other
// case: each version has a new outbox. So a reader that was expelled, and wakes, still finds
// the bytes that it was sent. Nor does a sender ever wait for a slot, which could be held by
// a member that it is not sending to. A piece that gets none goes in the link's own buffers.
type outbox struct {
	fd     int
	memory []byte
	piece  int   // the size of a slot
	uses   []int // by slot: the cells that point to it, and one more while it is in current
	free   []int
	// current holds the slots of the first pieces of the payload that is being sent.
	current []int
	writers []*ringWriter // of the links whose readers have the descriptor
}

const (
	outboxSize = 2 << 20
	// maxAhead bounds the bytes that one reader may hold, so that a sender which runs
	// ahead waits for its links before it runs out of slots.
	maxAhead = outboxSize / 2
	// minShared is the size in bytes from which one copy less makes up for buffers that do not change hands.
	minShared = 16 << 10
)

// newOutbox returns one without slots if there is no memory to be had.
func newOutbox(piece int) *outbox {
	fd, memory, _ := newMemory(outboxSize)
	o := &outbox{fd: fd, memory: memory, piece: piece, uses: make([]int, len(memory)/piece)}
	o.current = make([]int, 0, len(o.uses))
	for slot := range o.uses {
		o.free = append(o.free, slot)
	}
	return o
}

func (o *outbox) close() {
	if o != nil && o.memory != nil {
		closeDescriptor(o.fd)
		unmap(o.memory)
	}
}

// nextPayload lets go of the last one.
func (o *outbox) nextPayload() {
	for _, slot := range o.current {
		o.release(slot)
	}
	o.current = o.current[:0]
}

// lend returns a slot that holds the given piece of the current payload, which starts at offset.
func (o *outbox) lend(offset int, piece []byte) (slot int, ok bool) {
	i := offset / o.piece
	if i == len(o.current) {
		if len(o.free) == 0 {
			for _, w := range o.writers {
				w.reclaim()
			}
		}
		if n := len(o.free); n > 0 {
			slot, o.free = o.free[n-1], o.free[:n-1]
			o.current, o.uses[slot] = append(o.current, slot), 1
			kernel.Copy(o.memory[slot*o.piece:], piece)
		}
	}
	if i >= len(o.current) {
		return 0, false
	}
	o.uses[o.current[i]]++
	return o.current[i], true
}

func (o *outbox) release(slot int) {
	if o.uses[slot]--; o.uses[slot] == 0 {
		o.free = append(o.free, slot)
	}
}

// SendShared is Send on the link to a rank, for a payload that goes to several ranks in a
// row. first is set for the first of them. The payload must not change until the last has it.
func (m *Mesh) SendShared(rank int, h *Header, payload []byte, more, first bool) (done bool, err error) {
	l, isLocal := m.links[rank].(*shmLink)
	if first && m.outbox != nil && (!isLocal || l.sent == 0) {
		m.outbox.nextPayload()
	}
	if !isLocal || len(payload) < minShared {
		return m.links[rank].Send(h, payload, more)
	}
	if m.outbox == nil {
		m.outbox = newOutbox(pieceSize(len(m.links)))
	}
	return l.send(h, payload, l.offer(m.outbox))
}

// offer gives the other end the outbox, unless it has it. It returns nil if that cannot be done.
func (l *shmLink) offer(o *outbox) *outbox {
	if w := &l.writer; w.outbox != o {
		if o.memory == nil || o.piece != w.pools.large.size || !sendDescriptor(l.socket, o.fd) {
			return nil
		}
		w.outbox, w.outboxes, o.writers = o, w.outboxes+1, append(o.writers, w)
	}
	return o
}

// readSocket takes what has come: doorbells, and with one of them perhaps an outbox. It
// reports whether there was anything.
//
// The outbox replaces the last. The other end sent it after it had seen this end's marker, so
// any cells that still point to the last one are of an old version, and are only skipped.
func (l *shmLink) readSocket() bool {
	n, memory, err := receiveOutbox(l.socket)
	if err != nil && l.broken == nil {
		l.broken = err
	}
	if memory != nil {
		l.reader.dropOutbox()
		l.reader.outbox, l.reader.outboxes = memory, l.reader.outboxes+1
	}
	return n > 0 && err == nil
}

func (r *ringReader) dropOutbox() {
	if r.outbox != nil {
		unmap(r.outbox)
	}
}
