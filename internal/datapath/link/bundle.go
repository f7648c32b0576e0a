package link

import (
	"encoding/binary"
	"fmt"
)

const (
	// minDealt is the size of the smallest payload that is dealt to several flows.
	minDealt = 128 << 10
	// maxChunk fits the buffers of a new socket, so that the sender moves on to the next
	// flow while this one is still busy. Encrypted, it still fits one segment of 64 KiB.
	maxChunk = 60 << 10
	// flowSetSize keeps a payload's elements aligned.
	flowSetSize = 8
)

// A bundle is a link to another host, on several connections, since networks limit
// what one flow may carry. Headers and small frames take the first flow. A large
// frame's header is followed by the set of flows that its payload is dealt to, a
// chunk to each in turn.
//
// Both ends take the chunks in order, so each waits on one socket at a time.
type bundle struct {
	first   *tcpLink
	flows   *flows
	out, in deal
}

// A deal is the progress of a large payload.
type deal struct {
	// left is how much of the payload is to come. It is 0 between large frames.
	left int
	set  flowSet
	// begun says that the set has been sent or received.
	begun bool
	flow  int // whose turn it is
	// chunk is the size of all chunks but the last, and due is what is left of this one.
	chunk, due int
}

// begin gives all the flows about as much.
func (d *deal) begin() {
	rounds := divideUp(d.left, d.set.size()*maxChunk)
	d.chunk = maxElement * divideUp(d.left, d.set.size()*rounds*maxElement)
	d.begun, d.due = true, min(d.chunk, d.left)
}

func divideUp(a, b int) int { return (a-1)/b + 1 }

func (d *deal) advance(n int) {
	d.left, d.due = d.left-n, d.due-n
	if d.left == 0 {
		*d = deal{}
	} else if d.due == 0 {
		d.flow, d.due = d.set.after(d.flow), min(d.chunk, d.left)
	}
}

func (b *bundle) Send(h *Header, payload []byte, more bool) (bool, error) {
	if len(payload) < minDealt {
		return b.first.Send(h, payload, more)
	}
	d := &b.out
	if d.left == 0 {
		*d = deal{left: len(payload), set: b.flows.widen()}
	}
	if !d.begun {
		var set [flowSetSize]byte
		binary.LittleEndian.PutUint64(set[:], uint64(d.set))
		b.first.Cork() // the first chunk follows on the same flow
		if done, err := b.first.Send(h, set[:], false); !done {
			return false, err
		}
		d.begin()
	}
	b.first.corked = false // it was meant for this frame, which gains nothing by it
	for d.left > 0 {
		chunk := payload[len(payload)-d.left:][:d.due]
		n, err := b.flows.at(d.flow).stream.write(nil, chunk, false)
		d.advance(n)
		if n < len(chunk) {
			return false, err
		}
	}
	return true, nil
}

func (b *bundle) Cork()   { b.first.Cork() }
func (b *bundle) Uncork() { b.first.Uncork() }

func (b *bundle) Next(h *Header) (bool, error) {
	ok, err := b.first.Next(h)
	if ok && err == nil && h.Length >= minDealt {
		b.in, b.first.unused = deal{left: h.Length}, 0 // the deal counts this payload
		b.flows.widen()
	}
	return ok, err
}

// source returns the flow that has the next bytes of a large payload, or nil if
// they cannot be read yet.
func (b *bundle) source() (*tcpLink, error) {
	d := &b.in
	if !d.begun {
		set, err := b.first.Peek(flowSetSize)
		if len(set) < flowSetSize {
			return nil, err
		}
		d.set = flowSet(binary.LittleEndian.Uint64(set))
		b.first.Discard(flowSetSize)
		if !d.set.has(0) || d.set&^b.flows.open() != 0 {
			return nil, fmt.Errorf("a frame is dealt to the flows %b, and only %b are open", d.set, b.flows.open())
		}
		d.begin()
	}
	if ok, err := b.flows.confirm(d.flow); !ok {
		return nil, err
	}
	return b.flows.at(d.flow), nil
}

func (b *bundle) Read(dst []byte) (int, error) {
	if b.in.left == 0 {
		return b.first.Read(dst)
	}
	l, err := b.source()
	if l == nil {
		return 0, err
	}
	n, err := l.Read(dst[:b.in.due])
	b.in.advance(n)
	return n, err
}

func (b *bundle) Peek(rest int) ([]byte, error) {
	if b.in.left == 0 {
		return b.first.Peek(rest)
	}
	l, err := b.source()
	if l == nil {
		return nil, err
	}
	return l.Peek(b.in.due)
}

func (b *bundle) Discard(n int) {
	b.flows.at(b.in.flow).Discard(n)
	if b.in.left > 0 {
		b.in.advance(n)
	}
}

func (b *bundle) arm(n need) (watch, bool) {
	if n == needRoom {
		return b.flows.at(b.out.flow).arm(n)
	}
	return b.flows.at(b.in.flow).arm(n)
}

// disarm ends all the flows if the packets of one vanish, since the call may be waiting
// on another for the answer to them.
func (b *bundle) disarm(woken bool) {
	if woken {
		return
	}
	for l := range b.flows.all {
		if l.isUnanswered() {
			for l := range b.flows.all {
				l.stream = deadStream{}
			}
			return
		}
	}
}

func (b *bundle) isBetweenFrames() bool {
	return b.out.left == 0 && b.in.left == 0 && b.first.isBetweenFrames()
}

func (b *bundle) shut()  { b.flows.shut() }
func (b *bundle) close() { b.flows.close() }
