package plan

import "slices"

// hosts holds a group's ranks by host.
//
// What goes between hosts is cut into stripes. Each stripe has a carrier on every host,
// and only the carriers of one stripe talk to each other. So a host has as many flows,
// and as many cores that encrypt, as there are stripes.
type hosts struct {
	all  [][]int
	mine []int
}

func (g Group) hosts(me int) hosts {
	all := g.Topology.Hosts()
	return hosts{all, all[slices.IndexFunc(all, func(ranks []int) bool { return slices.Contains(ranks, me) })]}
}

// maxStripes keeps frames large. So many cores fill any network.
const maxStripes = 16

// stripes goes by the smallest host. All hosts move as many bytes, so that one sets the pace.
func (h hosts) stripes() int {
	stripes := maxStripes
	for _, ranks := range h.all {
		stripes = min(stripes, len(ranks))
	}
	return stripes
}

// ringUpTo is where a ring's 2(h-1) hops begin to cost more than its even load saves.
const ringUpTo = 32

// allReduceByHost sums within each host, then between the hosts, and hands the result
// back. A host is halved into a block for each stripe. The block's first rank collects
// its sum and is a carrier, so the host's sum has the order that it has on one host.
func (b *builder) allReduceByHost(g Group, h hosts, large bool) {
	halvings, levels := 0, starLevels
	if large {
		halvings = span{0, h.stripes()}.halvings()
		b.plan.Window = windowFor(g, span{0, len(h.all) << halvings})
		if !g.oversubscribed() {
			levels = 1 // so that all the cores add
		}
	}
	blocksOf := func(ranks []int) []span { return span{0, len(ranks)}.blocks(halvings) }
	blocks, place := blocksOf(h.mine), slices.Index(h.mine, b.me)
	mine := slices.IndexFunc(blocks, func(s span) bool { return s.has(place) })
	var local, remote []int // the carriers of this host, and those of this block's stripe
	for _, block := range blocks {
		local = append(local, h.mine[block.lo])
	}
	for _, ranks := range h.all {
		remote = append(remote, ranks[blocksOf(ranks)[mine].lo])
	}

	own, stripe := input, output
	b.among(h.mine, func(span) { own = b.starUp(blocks[mine], levels) })
	if len(local) > 1 {
		b.among(local, func(s span) {
			b.halving(s, output, own)
			stripe = output.part(slices.IndexFunc(s.moves(), func(m move) bool { return m.to == b.me }), s.size())
			own = stripe
		})
	}
	b.among(remote, func(s span) { b.allReduceStripe(s, stripe, own, large) })
	b.among(local, func(s span) { b.redistribute(s, output) })
	b.among(h.mine, func(span) { b.starDown(blocks[mine], levels, output) })
}

// allReduceStripe is the phase between the carriers of one stripe.
func (b *builder) allReduceStripe(s span, dst, own Ref, large bool) {
	switch {
	case !large:
		if own == dst && s.size() > 1 { // doubling would overwrite it while it is being sent
			own = input.inScratch(2)
			b.copy(own, dst)
		}
		b.copy(dst, b.doubling(s, own, dst, input.inScratch(1)))
	case s.size() == 1<<s.halvings() || s.size() > ringUpTo:
		b.halving(s, dst, own)
		b.redistribute(s, dst)
	default:
		b.ring(s.size(), dst, own)
	}
}

// ring sums each part on its way once round, and hands it round again. Each of n
// members sends exactly 2(n-1)/n of the value, which halving does only if n is a
// power of two. It adds in the ring's order.
func (b *builder) ring(size int, dst, own Ref) {
	behind := func(hops int) int { return (b.me + 2*size - hops) % size }
	for hop := range 2 * (size - 1) {
		sent, got := behind(hop), behind(hop+1)
		if hop == 0 {
			b.send(behind(-1), own.part(sent, size))
		} else {
			b.send(behind(-1), dst.part(sent, size))
		}
		if hop < size-1 {
			b.reduce(behind(1), dst.part(got, size), own.part(got, size))
		} else {
			b.receive(behind(1), dst.part(got, size))
		}
	}
}

// allGatherByHost follows an allgather within each host. A host's values are dealt to the
// stripes, whose carriers swap them, and then share what they got with their own hosts.
func (b *builder) allGatherByHost(h hosts) {
	stripes := h.stripes()
	foreign := make([][]int, len(h.mine)) // by the place of their carrier
	for _, ranks := range h.all {
		for i, rank := range ranks {
			if ranks[0] != h.mine[0] {
				foreign[i%stripes] = append(foreign[i%stripes], rank)
			}
		}
	}
	if stripe := slices.Index(h.mine, b.me); stripe < stripes {
		carriers, has := make([]int, len(h.all)), make([][]int, len(h.all))
		for host, ranks := range h.all {
			carriers[host] = ranks[stripe]
			for i := stripe; i < len(ranks); i += stripes {
				has[host] = append(has[host], ranks[i])
			}
		}
		b.among(carriers, func(s span) { b.swapValues(s, has, 1) })
	}
	b.among(h.mine, func(s span) { b.swapValues(s, foreign, 1) })
}
