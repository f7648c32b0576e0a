package plan

// allGather makes rank i's input everyone's i-th output, by recursive doubling:
// ⌈log n⌉ hops, in which a member receives each other value once.
func (b *builder) allGather(s span) {
	if s.size() == 1 {
		b.copy(out(b.me), input)
		return
	}
	mine, theirs := s.around(b.me)
	b.allGather(mine)
	from, to := partners(b.me, mine, theirs)
	for _, peer := range to {
		for rank := mine.lo; rank < mine.hi; rank++ {
			b.send(peer, out(rank))
		}
	}
	for rank := theirs.lo; rank < theirs.hi; rank++ {
		b.receive(from, out(rank))
	}
}

// reduceScatter leaves the sum of everyone's i-th input in rank i's output.
// Each sum goes once round a ring: n-1 hops, and as many shares sent.
func (b *builder) reduceScatter(size int) {
	next, previous := (b.me+1)%size, (b.me+size-1)%size
	sum := in(previous)
	for hop := 1; hop < size; hop++ {
		b.send(next, sum)
		share := in((previous + size - hop) % size)
		sum = share.held(1 + hop%2)
		if hop == size-1 {
			sum = output
		}
		b.reduce(previous, sum, share)
	}
	b.copy(output, sum)
}

// allToAll makes rank i's j-th input rank j's i-th output. In turn k everyone
// sends k ranks ahead, so that no member is sent to by all at once.
func (b *builder) allToAll(size int) {
	b.copy(out(b.me), in(b.me))
	for turn := 1; turn < size; turn++ {
		to, from := (b.me+turn)%size, (b.me+size-turn)%size
		b.send(to, in(to))
		b.receive(from, out(from))
	}
}
