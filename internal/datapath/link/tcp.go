package link

import (
	"fmt"
	"math/bits"
	"time"
)

const (
	// smallFrames is how much is copied in order to save a system call: frames
	// batched for one write, or payload read along with its header.
	smallFrames = 16 << 10
	// peekBuffer is how much of a payload is read at once for a reduction.
	peekBuffer = 512 << 10
	// maxUnanswered matches the time that keep-alives take to end an idle connection.
	maxUnanswered = 10 * time.Second
	// idleTime is less than a member must be silent for the others to give a step up without it.
	idleTime = 200 * time.Millisecond
)

var epoch = time.Now()

// A stream carries bytes, and never blocks. A write that falls short is made again
// with what is left.
type stream interface {
	read(p []byte) (int, error)
	write(head, rest []byte, corked bool) (int, error)
	// buffers reports whether a read may get what has left the socket already.
	buffers() bool
}

func (socket) buffers() bool { return false }

// A tcpLink sends frames back to back on a socket. Unless they are encrypted,
// large payloads go between the socket and the caller's memory without a copy.
type tcpLink struct {
	socket socket
	stream stream // the socket, or TLS on it

	out       []byte        // headers and small payloads that are not yet written
	written   int           // of out
	started   bool          // the frame being sent has its header in out
	sent      int           // of its payload
	corked    bool          // it may wait in the kernel for the next
	lastFrame time.Duration // when it was started, from the epoch

	in     []byte
	lo, hi int // in[lo:hi] is read and not yet used
	unused int // of the payload being received
}

func newTCPLink(s socket) *tcpLink { return &tcpLink{socket: s, stream: s} }

func (l *tcpLink) Send(h *Header, payload []byte, more bool) (bool, error) {
	if !l.started {
		// Only a later write would fail by itself, and asking costs a system call.
		now := time.Since(epoch)
		if now-l.lastFrame > idleTime && isShutByPeer(l.socket) {
			return false, errClosed
		}
		l.lastFrame = now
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
	n, err := l.stream.write(head, rest, l.corked)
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
		err := l.fill(smallFrames)
		if l.hi-l.lo < headerSize {
			return false, err
		}
	}
	header := (*[headerSize]byte)(l.in[l.lo:])
	l.lo += headerSize
	err := h.decode(header)
	l.unused = h.Length
	return true, err
}

func (l *tcpLink) Read(dst []byte) (n int, err error) {
	if l.lo == l.hi {
		n, err = l.stream.read(dst)
	} else {
		n = copy(dst, l.in[l.lo:l.hi])
		l.lo += n
	}
	l.unused -= n
	return n, err
}

func (l *tcpLink) Peek(rest int) ([]byte, error) {
	var err error
	if l.hi-l.lo < min(rest, maxElement) {
		err = l.fill(min(rest, peekBuffer))
	}
	if have := l.hi - l.lo; have < rest {
		rest = have - have%maxElement
	}
	return l.in[l.lo : l.lo+rest], err
}

func (l *tcpLink) Discard(n int) { l.lo, l.unused = l.lo+n, l.unused-n }

func (l *tcpLink) isBetweenFrames() bool { return !l.started && l.unused <= 0 }

// fill reads until at most limit bytes are unused. There must be fewer to begin with.
func (l *tcpLink) fill(limit int) error {
	unused := l.in[l.lo:l.hi]
	if len(l.in) < limit {
		l.in = make([]byte, 1<<bits.Len(uint(limit-1)))
	}
	l.lo, l.hi = 0, copy(l.in, unused)
	n, err := l.stream.read(l.in[l.hi:limit])
	l.hi += n
	return err
}

func (l *tcpLink) arm(n need) (watch, bool) {
	return watch{socket: l.socket, writable: n == needRoom}, n == needRoom || !l.stream.buffers()
}

// disarm ends a link whose packets vanish. Keep-alives do that only for one with
// nothing to send, and the system would go on trying for a quarter of an hour.
func (l *tcpLink) disarm(woken bool) {
	if !woken && l.isUnanswered() {
		l.stream = deadStream{}
	}
}

func (l *tcpLink) isUnanswered() bool { return unanswered(l.socket) > maxUnanswered }

// deadStream is the stream of such a link.
type deadStream struct{}

var errUnanswered = fmt.Errorf("the other host has not answered for %v", maxUnanswered)

func (deadStream) read([]byte) (int, error)               { return 0, errUnanswered }
func (deadStream) write(_, _ []byte, _ bool) (int, error) { return 0, errUnanswered }
func (deadStream) buffers() bool                          { return true }

func (l *tcpLink) shut()  { l.socket.shutdown() }
func (l *tcpLink) close() { l.socket.close() }
