package link

import "math/bits"

const (
	// smallFrames is how much is copied in order to save a system call: frames
	// batched for one write, or payload read along with its header.
	smallFrames = 16 << 10
	// peekBuffer is how much of a payload is read at once for a reduction.
	peekBuffer = 512 << 10
)

// A tcpLink sends frames back to back on a socket. Large payloads go between
// the socket and the caller's memory without a copy of ours.
type tcpLink struct {
	socket socket

	out     []byte // headers and small payloads that are not yet written
	written int    // of out
	started bool   // the frame being sent has its header in out
	sent    int    // of its payload
	corked  bool   // it may wait in the kernel for the next

	in     []byte
	lo, hi int // in[lo:hi] is read and not yet used
}

func newTCPLink(s socket) *tcpLink { return &tcpLink{socket: s} }

func (l *tcpLink) Send(h *Header, payload []byte, more bool) (bool, error) {
	if !l.started {
		var header [headerSize]byte
		h.encode(&header)
		l.out, l.started, l.sent = append(l.out, header[:]...), true, 0
		if len(l.out)+len(payload) <= smallFrames {
			l.out, l.sent = append(l.out, payload...), len(payload)
			if more {
				l.started = false
				return true, nil
			}
		}
	}
	head, rest := l.out[l.written:], payload[l.sent:]
	n, err := l.socket.write(head, rest, l.corked)
	l.written += min(n, len(head))
	l.sent += max(n-len(head), 0)
	if n < len(head)+len(rest) {
		return false, err
	}
	l.out, l.written, l.started, l.corked = l.out[:0], 0, false, false
	return true, nil
}

func (l *tcpLink) Cork()   { l.corked = true }
func (l *tcpLink) Uncork() { l.socket.push() }

func (l *tcpLink) Next(h *Header) (bool, error) {
	if l.hi-l.lo < headerSize {
		if err := l.fill(smallFrames); l.hi-l.lo < headerSize {
			return false, err
		}
	}
	header := (*[headerSize]byte)(l.in[l.lo:])
	l.lo += headerSize
	return true, h.decode(header)
}

func (l *tcpLink) Read(dst []byte) (int, error) {
	if l.lo == l.hi {
		return l.socket.read(dst)
	}
	n := copy(dst, l.in[l.lo:l.hi])
	l.lo += n
	return n, nil
}

func (l *tcpLink) Peek(rest int) ([]byte, error) {
	var err error
	if l.hi-l.lo < min(rest, grain) {
		err = l.fill(min(rest, peekBuffer))
	}
	if have := l.hi - l.lo; have < rest {
		rest = have - have%grain
	}
	return l.in[l.lo : l.lo+rest], err
}

func (l *tcpLink) Discard(n int) { l.lo += n }

// fill reads until at most limit bytes are unused. Fewer than that must be.
func (l *tcpLink) fill(limit int) error {
	unused := l.in[l.lo:l.hi]
	if len(l.in) < limit {
		l.in = make([]byte, 1<<bits.Len(uint(limit-1)))
	}
	l.lo, l.hi = 0, copy(l.in, unused)
	n, err := l.socket.read(l.in[l.hi:limit])
	l.hi += n
	return err
}

func (l *tcpLink) arm(n need) (watch, bool) {
	return watch{socket: l.socket, writable: n == needRoom}, true
}

func (l *tcpLink) disarm(bool) {}
func (l *tcpLink) shut()       { l.socket.shutdown() }
func (l *tcpLink) close()      { l.socket.close() }
