package plan

// ReduceToRoot gives the root the reduction of the members' inputs.
var ReduceToRoot = define(definition{
	name: "reduce", root: rootReceives, reducers: anyReducer, algorithm: (*builder).reduceToRoot, digest: "e56bcdd00190",
	contract: func(c *Contract) {
		if c.takesPart {
			c.gives(0)
		}
		if c.isRoot {
			c.gets(0, 0, c.ranks...)
		}
	},
})

func (b *builder) reduceToRoot(g Group, spec Spec) {
	switch {
	case !spec.Ordered:
		b.treeReduce(g.relayTree(spec.Root, g.relayLevels()), spec.RootApart)
	case g.Topology.Shape.Flat:
		b.ordered(spec.Root, spec.RootApart).flat()
	default:
		b.ordered(spec.Root, spec.RootApart).tree()
	}
}

// treeReduce is broadcast in reverse. The sum of a subtree is its top's input plus
// its children's sums, in the tree's order, whichever relay adds them.
func (b *builder) treeReduce(tree relayTree, rootApart bool) {
	children := tree.Children[b.me]
	switch {
	case b.me == tree.Root && rootApart:
		b.fetchSum(tree, children[0], output)
		b.addSums(tree, children[1:], output, output)
	case b.me == tree.Root:
		b.copy(output, b.addSums(tree, children, output, input))
	case tree.isRelay[b.me]:
		b.send(tree.relayAbove(b.me), b.addSums(tree, children, input.inScratch(1), input))
	default:
		b.send(tree.relayAbove(b.me), input)
	}
}

// addSums adds the sums of some subtrees to sum, in dst, and returns where the
// result is.
func (b *builder) addSums(tree relayTree, tops []int, dst, sum Ref) Ref {
	for _, top := range tops {
		if tree.sendsWholeSum(top) {
			b.reduce(top, dst, sum)
		} else {
			spare := sum.inScratch(dst.Scratch + 1) // dst may not know its size yet
			b.fetchSum(tree, top, spare)
			b.merge(dst, sum, spare)
		}
		sum = dst
	}
	return sum
}

// fetchSum puts the sum of a subtree in dst.
func (b *builder) fetchSum(tree relayTree, top int, dst Ref) {
	b.receive(top, dst)
	if !tree.sendsWholeSum(top) {
		b.addSums(tree, tree.Children[top], dst, dst)
	}
}
