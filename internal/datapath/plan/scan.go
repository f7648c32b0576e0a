package plan

import "math/bits"

// Scan gives rank i the reduction of the inputs of ranks 0 to i.
var Scan = define(definition{
	name: "scan", reducers: anyReducer, algorithm: (*builder).scan, digest: "fab8d9add307",
	contract: func(c *Contract) {
		c.gives(0)
		c.gets(0, 0, c.ranks[:c.me+1]...)
	},
})

// ExclusiveScan gives rank i the reduction of the inputs of the ranks below it, with
// the bits that Scan gives rank i-1. Rank 0 has no output.
var ExclusiveScan = define(definition{
	name: "exclusive scan", reducers: anyReducer, algorithm: (*builder).exclusiveScan, digest: "b2b8bede4f60",
	contract: func(c *Contract) {
		c.gives(0)
		c.gets(0, 0, c.ranks[:c.me]...)
	},
})

func (b *builder) scan(_ Group, spec Spec) { b.scanFrom(0, input, spec.Ordered) }

// exclusiveScan moves each input up one rank, and scans the ranks from 1. That is one hop more.
func (b *builder) exclusiveScan(_ Group, spec Spec) {
	if b.me+1 < b.size {
		b.send(b.me+1, input)
	}
	if b.me == 0 {
		return
	}
	own := scanBuffer(b.me - 1)
	if spec.Ordered {
		own = b.temporary()
	}
	b.receive(b.me-1, own)
	b.scanFrom(1, own, spec.Ordered)
}

// scanFrom is Hillis and Steele's scan, on the ranks from first. A member that has the sum of
// the d ranks up to itself sends it d ranks up, and adds the sum from d ranks down. That takes
// ⌈log n⌉ hops, each with the whole value. The order of additions depends on the rank alone.
func (b *builder) scanFrom(first int, sum Ref, ordered bool) {
	below := b.me - first
	for d := 1; d < b.size-first; d *= 2 {
		if b.me+d < b.size {
			b.send(b.me+d, sum)
		}
		switch {
		case d > below:
		case ordered:
			lower := b.temporary()
			b.receive(b.me-d, lower)
			sum = b.fold(lower, sum)
		default:
			next := scanBuffer(below / (2 * d))
			b.reduce(b.me-d, next, sum)
			sum = next
		}
	}
	b.copy(output, sum)
}

// scanBuffer returns the place for a sum below which lie so many more blocks of its length.
// Sums alternate between two places, so that none waits for the send of the one before,
// and the last is in the output.
func scanBuffer(blocksBelow int) Ref {
	if additions := bits.Len(uint(blocksBelow)); additions%2 == 1 {
		return input.inScratch(1)
	}
	return output
}
