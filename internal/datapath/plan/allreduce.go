package plan

// AllReduce gives every member the reduction of all inputs. A barrier, and a wave,
// is an AllReduce of nothing.
var AllReduce = define(definition{
	name: "allreduce", reducers: anyReducer, algorithm: (*builder).allReduce, digest: "7aa0c61200e0",
	largeFrom:      32 << 10,  // from here, fewer bytes pay for twice the hops
	piggybackBelow: 8<<10 + 1, // small, since every member's report on a cut carries a copy to the driver
	contract: func(c *Contract) {
		c.gives(0)
		c.gets(0, 0, c.ranks...)
	},
})

// allReduce chooses an algorithm. Those for one host all add in the same order: a
// span of ranks is the sum of its two halves. So the choice changes the time that
// a call takes, and never a bit of its result.
func (b *builder) allReduce(g Group, spec Spec) {
	all, hosts := span{0, b.size}, g.hosts(b.me)
	switch {
	case spec.Ordered:
		o := b.ordered(0, false)
		if !spec.Large && g.oversubscribed() {
			o.levels = starLevels
		}
		o.tree()
		b.starDown(all, o.levels, output)
	case len(hosts.all) > 1:
		b.allReduceByHost(g, hosts, spec.Large)
	case all.size() > 1 && spec.Large:
		b.plan.Window, b.plan.Lockstep = windowFor(g, all), g.paired()
		b.halving(all, output, input)
		b.redistribute(all, output)
	case all.size() > 2 && g.paired() && spec.AfterRoot:
		b.stars(all, 0)
	case all.size() > 2 && g.oversubscribed() && !g.paired():
		b.stars(all, span{0, max(all.size()/g.MembersPerCore, 1)}.halvings())
	default:
		b.plan.Lockstep = g.paired()
		// The scratch window takes the input's size, since the output's may not be known yet.
		b.copy(output, b.doubling(all, input, output, input.inScratch(1)))
	}
}

// maxWindow bounds the windows of plans that cut theirs into parts.
const maxWindow = 8 << 20

// windowFor returns the window of a plan that cuts it into a part for each rank.
func windowFor(g Group, s span) int { return min(g.window()<<s.halvings(), maxWindow) }

// doubling is recursive doubling: once each half knows its own sum, partners
// swap. It takes ⌈log n⌉ hops, each with the whole value. The sum goes to dst;
// the level below uses spare, so that no op overwrites what is being sent.
func (b *builder) doubling(s span, own, dst, spare Ref) Ref {
	if s.size() == 1 {
		return own
	}
	mine, theirs := s.around(b.me)
	sum := b.doubling(mine, own, spare, dst)
	from, to := partners(b.me, mine, theirs)
	for _, peer := range to {
		b.send(peer, sum)
	}
	b.reduce(from, dst, sum)
	return dst
}
