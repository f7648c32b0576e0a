package plan

import "slices"

// allGather makes rank i's input everyone's i-th output: within each host, then
// between their hubs, which hand on what the other hosts sent.
func (b *builder) allGather(h hosts) {
	b.copy(out(b.me), input)
	b.among(h.mine, func(s span) { b.swapValues(s, slices.Collect(slices.Chunk(h.mine, 1))) })
	b.among(h.hubs, func(s span) { b.swapValues(s, h.all) })
	var foreign []Ref
	for _, ranks := range h.all {
		for _, rank := range ranks {
			if ranks[0] != h.mine[0] {
				foreign = append(foreign, out(rank))
			}
		}
	}
	b.among(h.mine, func(s span) { b.starDown(s, 1, foreign...) })
}

// swapValues gives everyone the outputs that each has, by recursive doubling:
// ⌈log n⌉ hops, in which a member receives each other value once.
func (b *builder) swapValues(s span, has [][]int) {
	if s.size() == 1 {
		return
	}
	mine, theirs := s.around(b.me)
	b.swapValues(mine, has)
	from, to := partners(b.me, mine, theirs)
	for _, peer := range to {
		for _, rank := range slices.Concat(has[mine.lo:mine.hi]...) {
			b.send(peer, out(rank))
		}
	}
	for _, rank := range slices.Concat(has[theirs.lo:theirs.hi]...) {
		b.receive(from, out(rank))
	}
}

// reduceScatter leaves the sum of everyone's i-th input in rank i's output.
// Each sum goes once round a ring: n-1 hops, and as many shares sent.
func (b *builder) reduceScatter(ring []int) {
	size, place := len(ring), slices.Index(ring, b.me)
	behind := func(hops int) int { return ring[(place+size-hops)%size] }
	sum := in(behind(1))
	for hop := 1; hop < size; hop++ {
		b.send(behind(-1), sum)
		share := in(behind(hop + 1))
		sum = share.held(1 + hop%2)
		if hop == size-1 {
			sum = output
		}
		b.reduce(behind(1), sum, share)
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
