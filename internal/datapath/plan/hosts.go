package plan

import "slices"

// hosts is a group as one member sees it divided. A host's first rank is its hub,
// and the only one to deal with other hosts.
type hosts struct {
	all        [][]int
	mine, hubs []int
}

func (g Group) hosts(me int) hosts {
	h := hosts{all: g.Topology.Hosts()}
	for _, ranks := range h.all {
		if h.hubs = append(h.hubs, ranks[0]); slices.Contains(ranks, me) {
			h.mine = ranks
		}
	}
	return h
}

// ringUpTo is where a ring's 2(h-1) hops begin to cost more than its evenness gains.
const ringUpTo = 32

// allReduceByHost sums within each host, then between the hubs, and hands the
// result back.
func (b *builder) allReduceByHost(h hosts, large, crowded bool) {
	levels := starLevels
	if large {
		if b.plan.Window = windowFor(span{0, len(h.hubs)}); !crowded {
			levels = 1 // so that all the cores add
		}
	}
	var own Ref
	b.among(h.mine, func(s span) { own = b.starUp(s, levels) })
	b.among(h.hubs, func(s span) {
		switch {
		case !large:
			if own == output { // which doubling will write while it still sends this
				own = input.held(2)
				b.copy(own, output)
			}
			b.copy(output, b.doubling(s, own, output, input.held(1)))
		case s.size() == 1<<s.halvings() || s.size() > ringUpTo:
			b.halving(s, own)
			b.unhalving(s)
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
