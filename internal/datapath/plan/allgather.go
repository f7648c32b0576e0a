package plan

import "slices"

// AllGather makes rank i's input everyone's i-th output.
var AllGather = define(definition{
	name: "allgather", algorithm: (*builder).allGather, digest: "8c4f2ffb218b",
	contract: func(c *Contract) {
		c.gives(0)
		c.getsFromEach(0)
	},
})

// allGather runs within each host, and then between them.
func (b *builder) allGather(g Group, _ Spec) {
	h := g.hosts(b.me)
	b.copy(out(b.me), input)
	b.among(h.mine, func(s span) { b.swapValues(s, slices.Collect(slices.Chunk(h.mine, 1))) })
	b.allGatherByHost(h)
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
