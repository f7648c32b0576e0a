package plan

import "github.com/copse/copse/topology"

// Scatter makes the root's i-th input rank i's output.
var Scatter = define(definition{
	name: "scatter", root: rootSends, algorithm: (*builder).scatter, digest: "bedb14d3d733",
	contract: func(c *Contract) {
		if c.isRoot {
			c.gives(c.ranks...)
		}
		if c.takesPart {
			c.gets(0, c.me, c.root)
		}
	},
})

// directUpTo is the size of the largest group whose root scatters and gathers by
// itself. A tree saves links but no bytes, and copies each byte once per level.
const directUpTo = 16

// scatterTree returns the tree that a scatter or gather follows.
func (g Group) scatterTree(root int) topology.Tree {
	t := *g.Topology
	t.Shape.Flat = t.Shape.Flat || len(t.Members) <= directUpTo
	return t.Tree(root)
}

// scatter sends the shares down the tree. A member passes on those for the ranks
// below it, through two scratch windows in turn.
func (b *builder) scatter(g Group, spec Spec) {
	tree := g.scatterTree(spec.Root)
	parent := tree.Parent[b.me]
	if b.me != tree.Root {
		b.receive(parent, output)
	}
	turn := 0
	for _, child := range tree.Children[b.me] {
		for _, rank := range tree.Subtree(child) {
			share := in(rank)
			if b.me != tree.Root {
				share, turn = share.inScratch(1+turn), 1-turn
				b.receive(parent, share)
			}
			b.send(child, share)
		}
	}
	if b.me == tree.Root && !spec.RootApart {
		b.copy(output, in(b.me))
	}
}
