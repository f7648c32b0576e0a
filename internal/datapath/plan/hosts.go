package plan

import "slices"

// hosts holds a group's ranks by host. A host's first rank is its gateway, the only
// one that has links to other hosts.
type hosts struct {
	all            [][]int
	mine, gateways []int
}

func (g Group) hosts(me int) hosts {
	h := hosts{all: g.Topology.Hosts()}
	for _, ranks := range h.all {
		h.gateways = append(h.gateways, ranks[0])
		if slices.Contains(ranks, me) {
			h.mine = ranks
		}
	}
	return h
}

// ringUpTo is where a ring's 2(h-1) hops begin to cost more than its even load saves.
const ringUpTo = 32

// allReduceByHost sums within each host, then between the gateways, and hands the
// result back.
func (b *builder) allReduceByHost(h hosts, large, oversubscribed bool) {
	levels := starLevels
	if large {
		b.plan.Window = windowFor(span{0, len(h.gateways)})
		if !oversubscribed {
			levels = 1 // so that all the cores add
		}
	}
	var own Ref
	b.among(h.mine, func(s span) { own = b.starUp(s, levels) })
	b.among(h.gateways, func(s span) {
		switch {
		case !large:
			if own == output { // doubling would overwrite it while it is being sent
				own = input.inScratch(2)
				b.copy(own, output)
			}
			b.copy(output, b.doubling(s, own, output, input.inScratch(1)))
		case s.size() == 1<<s.halvings() || s.size() > ringUpTo:
			b.halving(s, own)
			b.redistribute(s)
		default:
			b.ring(s.size(), own)
		}
	})
	b.among(h.mine, func(s span) { b.starDown(s, levels, output) })
}

// ring sums each part on its way once round, and hands it round again. Each of n
// members sends exactly 2(n-1)/n of the value, which halving does only if n is a
// power of two. It adds in the ring's order.
func (b *builder) ring(size int, own Ref) {
	behind := func(hops int) int { return (b.me + 2*size - hops) % size }
	for hop := range 2 * (size - 1) {
		sent, got := behind(hop), behind(hop+1)
		if hop == 0 {
			b.send(behind(-1), own.part(sent, size))
		} else {
			b.send(behind(-1), output.part(sent, size))
		}
		if hop < size-1 {
			b.reduce(behind(1), output.part(got, size), own.part(got, size))
		} else {
			b.receive(behind(1), output.part(got, size))
		}
	}
}
