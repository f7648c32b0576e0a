package plan

// Gather makes rank i's input the root's i-th output.
var Gather = define(definition{
	name: "gather", root: rootReceives, algorithm: (*builder).gather, digest: "a258ffd7282b",
	contract: func(c *Contract) {
		if c.takesPart {
			c.gives(0)
		}
		if c.isRoot {
			c.getsFromEach(0)
		}
	},
})

// gather is scatter in reverse.
func (b *builder) gather(g Group, spec Spec) {
	tree := g.scatterTree(spec.Root)
	parent := tree.Parent[b.me]
	if b.me != tree.Root {
		b.send(parent, input)
	} else if !spec.RootApart {
		b.copy(out(b.me), input)
	}
	turn := 0
	for _, child := range tree.Children[b.me] {
		for _, rank := range tree.Subtree(child) {
			if b.me == tree.Root {
				b.receive(child, out(rank))
				continue
			}
			part := out(rank).inScratch(1 + turn)
			turn = 1 - turn
			b.receive(child, part)
			b.send(parent, part)
		}
	}
}
