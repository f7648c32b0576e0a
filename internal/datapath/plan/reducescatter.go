package plan

// ReduceScatter makes the reduction of everyone's i-th input rank i's output.
var ReduceScatter = define(definition{
	name: "reducescatter", reducers: builtInOnly, algorithm: (*builder).reduceScatter, digest: "7325a1cbd974",
	contract: func(c *Contract) {
		c.gives(c.ranks...)
		c.gets(0, c.me, c.ranks...)
	},
})

// reduceScatter takes each sum past every member once, and to its owner last: n-1
// hops, and as many shares sent. A sum goes round one row of the torus, and then steps
// to the next row, so every member carries its part of what goes between hosts.
func (b *builder) reduceScatter(g Group, _ Spec) {
	t := g.hosts(b.me).torus(b.me)
	// due returns the share that the member holds after so many hops.
	due := func(hop int) Ref {
		rowsLeft := t.height() - 1 - hop/t.width()
		return in(t.ahead(rowsLeft, b.size-1-hop-rowsLeft))
	}
	sum := due(0)
	for hop := 1; hop < b.size; hop++ {
		down, along := 0, 1
		if hop%t.width() == 0 {
			down, along = 1, 0
		}
		b.send(t.ahead(down, along), sum)
		share := due(hop)
		sum = share.inScratch(1 + hop%2)
		if hop == b.size-1 {
			sum = output
		}
		b.reduce(t.ahead(-down, -along), sum, share)
	}
	b.copy(output, sum)
}
