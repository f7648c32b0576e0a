package plan

import "github.com/copse/copse/topology"

// broadcast passes the root's input down the tree. A window takes one hop per
// level, and a member sends the value once to each child.
func (b *builder) broadcast(tree topology.Tree) {
	value := input
	if b.me != tree.Root {
		value = output
		b.receive(tree.Parent[b.me], value)
	}
	for _, child := range tree.Children[b.me] {
		b.send(child, value)
	}
}

// treeReduce is broadcast in reverse: a member adds its children's sums to its
// input, in the tree's order, and sends that up.
func (b *builder) treeReduce(tree topology.Tree, rootApart bool) {
	isRoot := b.me == tree.Root
	children := tree.Children[b.me]
	sum, dst := input, input.held(1)
	if isRoot {
		dst = output
	}
	if isRoot && rootApart {
		b.receive(children[0], dst)
		sum, children = dst, children[1:]
	}
	for _, child := range children {
		b.reduce(child, dst, sum)
		sum = dst
	}
	if isRoot {
		b.copy(dst, sum)
	} else {
		b.send(tree.Parent[b.me], sum)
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
