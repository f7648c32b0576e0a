package link

// A pool is one end's part in a link's buffers of one size.
//
// A buffer changes hands with the piece that it carries: whoever has read it writes to it
// next. Its cache lines are then with that core already, so in an exchange each crosses
// between cores once and not twice. An end that has enough buffers gives them back instead.
type pool struct {
	memory []byte
	size   int // of a buffer
	// free lists the buffers that this end may write to, the most recently read last.
	free []uint8
	// lent counts those that it has sent, and not yet seen kept or given back.
	lent int
}

// newPool deals each end half of the buffers.
func newPool(memory []byte, count int, dialer bool) pool {
	p := pool{memory: memory, size: len(memory) / count, free: make([]uint8, 0, count)}
	for i := range count {
		if i < count/2 == dialer {
			p.free = append(p.free, uint8(i))
		}
	}
	return p
}

func (p *pool) count() int { return cap(p.free) }

func (p *pool) buffer(i uint8) []byte { return p.memory[int(i)*p.size:][:p.size] }

func (p *pool) lend() uint8 {
	i := p.free[len(p.free)-1]
	p.free, p.lent = p.free[:len(p.free)-1], p.lent+1
	return i
}

// mayKeep reports whether this end may keep one more buffer. The other is always left a
// third of them, so that it can send whether or not it receives.
func (p *pool) mayKeep() bool { return 3*(len(p.free)+p.lent) < 2*p.count() }
