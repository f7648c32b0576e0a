package plan

import "slices"

// AllGather makes rank i's input everyone's i-th output.
var AllGather = define(definition{
	name: "allgather", algorithm: (*builder).allGather, digest: "ea75c42c8807",
	sharesSends: true,
	contract: func(c *Contract) {
		c.gives(0)
		c.getsFromEach(0)
	},
})

// maxDirect bounds the members that all have links to each other in an allgather.
const maxDirect = 8

// allGather runs within each host, and then between them.
func (b *builder) allGather(g Group, _ Spec) {
	h := g.hosts(b.me)
	b.copy(out(b.me), input)
	direct := 1
	if g.SharesMemory {
		direct = maxDirect
	}
	b.among(h.mine, func(s span) { b.swapValues(s, slices.Collect(slices.Chunk(h.mine, 1)), direct) })
	b.allGatherByHost(h)
}

// swapValues gives everyone the outputs that each has, by recursive doubling:
// ⌈log n⌉ hops, in which a member receives each other value once. Spans of up to
// direct members do without doubling.
func (b *builder) swapValues(s span, has [][]int, direct int) {
	if s.size() <= direct {
		b.swapDirectly(s, has)
		return
	}
	mine, theirs := s.around(b.me)
	b.swapValues(mine, has, direct)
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

// swapDirectly takes one hop. In shared memory a value is then written once, however many read it.
func (b *builder) swapDirectly(s span, has [][]int) {
	ahead := func(places int) int { return s.lo + (b.me-s.lo+places)%s.size() }
	for _, rank := range has[b.me] {
		for i := 1; i < s.size(); i++ {
			b.send(ahead(i), out(rank))
		}
	}
	for i := s.size() - 1; i > 0; i-- {
		for _, rank := range has[ahead(i)] {
			b.receive(ahead(i), out(rank))
		}
	}
}
