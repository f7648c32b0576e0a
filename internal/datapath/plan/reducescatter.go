package plan

import "slices"

// ReduceScatter makes the reduction of everyone's i-th input rank i's output.
var ReduceScatter = define(definition{
	name: "reducescatter", reducers: builtInOnly, algorithm: (*builder).reduceScatter, digest: "da44047389e1",
	contract: func(c *Contract) {
		c.gives(c.ranks...)
		c.gets(0, c.me, c.ranks...)
	},
})

// reduceScatter takes each sum once round a ring that enters each host once: n-1
// hops, and as many shares sent.
func (b *builder) reduceScatter(g Group, _ Spec) {
	ring := slices.Concat(g.Topology.Hosts()...)
	place := slices.Index(ring, b.me)
	behind := func(hops int) int { return ring[(place+b.size-hops)%b.size] }
	sum := in(behind(1))
	for hop := 1; hop < b.size; hop++ {
		b.send(behind(-1), sum)
		share := in(behind(hop + 1))
		sum = share.inScratch(1 + hop%2)
		if hop == b.size-1 {
			sum = output
		}
		b.reduce(behind(1), sum, share)
	}
	b.copy(output, sum)
}
