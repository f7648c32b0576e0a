package plan

import "github.com/copse/copse/topology"

// broadcast passes the root's input down the tree. A window takes one hop per
// level of hubs, and a hub sends the value once to each of its spokes.
func (b *builder) broadcast(tree hubTree) {
	value := input
	if b.me != tree.Root {
		value = output
		b.receive(tree.hubAbove(b.me), value)
	}
	for _, spoke := range tree.spokes(b.me) {
		b.send(spoke, value)
	}
}

// treeReduce is broadcast in reverse. The sum of a subtree is its top's input plus
// its children's sums, in the tree's order, whichever hub works that out.
func (b *builder) treeReduce(tree hubTree, rootApart bool) {
	children := tree.Children[b.me]
	switch {
	case b.me == tree.Root && rootApart:
		b.fetchSum(tree, children[0], output)
		b.addSums(tree, children[1:], output, output)
	case b.me == tree.Root:
		b.copy(output, b.addSums(tree, children, output, input))
	case tree.isHub[b.me]:
		b.send(tree.hubAbove(b.me), b.addSums(tree, children, input.held(1), input))
	default:
		b.send(tree.hubAbove(b.me), input)
	}
}

// addSums adds the sums of some subtrees to sum, in dst, and returns where the
// result is.
func (b *builder) addSums(tree hubTree, tops []int, dst, sum Ref) Ref {
	for _, top := range tops {
		if tree.sendsWholeSum(top) {
			b.reduce(top, dst, sum)
		} else {
			spare := sum.held(dst.Scratch + 1) // dst may not know its size yet
			b.fetchSum(tree, top, spare)
			b.merge(dst, sum, spare)
		}
		sum = dst
	}
	return sum
}

// fetchSum puts the sum of a subtree in dst.
func (b *builder) fetchSum(tree hubTree, top int, dst Ref) {
	if b.receive(top, dst); !tree.sendsWholeSum(top) {
		b.addSums(tree, tree.Children[top], dst, dst)
	}
}

// scatter takes the root's i-th input to rank i's output. A member passes on
// what is for the ranks below it, through two scratch windows in turn.
func (b *builder) scatter(tree topology.Tree, rootApart bool) {
	parent := tree.Parent[b.me]
	if b.me != tree.Root {
		b.receive(parent, output)
	}
	turn := 0
	for _, child := range tree.Children[b.me] {
		for _, rank := range tree.Subtree(child) {
			share := in(rank)
			if b.me != tree.Root {
				share, turn = share.held(1+turn), 1-turn
				b.receive(parent, share)
			}
			b.send(child, share)
		}
	}
	if b.me == tree.Root && !rootApart {
		b.copy(output, in(b.me))
	}
}

// gather is scatter in reverse: rank i's input becomes the root's i-th output.
func (b *builder) gather(tree topology.Tree, rootApart bool) {
	parent := tree.Parent[b.me]
	if b.me != tree.Root {
		b.send(parent, input)
	} else if !rootApart {
		b.copy(out(b.me), input)
	}
	turn := 0
	for _, child := range tree.Children[b.me] {
		for _, rank := range tree.Subtree(child) {
			if b.me == tree.Root {
				b.receive(child, out(rank))
				continue
			}
			part := out(rank).held(1 + turn)
			turn = 1 - turn
			b.receive(child, part)
			b.send(parent, part)
		}
	}
}
