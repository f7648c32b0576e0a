package plan

import "slices"

// A user's reduce function need only be associative, so these plans merge
// adjacent ranges of ranks, left before right. Its values are encoded and of
// any length, so they move whole, and each partial result is a value of its own.

// An orderedReduce builds one member's part in such a reduction.
type orderedReduce struct {
	*builder
	root      int
	ranks     []int // those that contribute; spans index this
	place     int   // this member's index in ranks, or -1
	rootPlace int
	// levels is how many levels of halves one member folds. It changes hops, and not the order.
	levels int
}

func (b *builder) ordered(root int, rootApart bool) *orderedReduce {
	ranks := participants(b.size, root, rootApart)
	return &orderedReduce{b, root, ranks, slices.Index(ranks, b.me), slices.Index(ranks, root), 1}
}

// participants returns all ranks but that of a root which only coordinates.
func participants(size, root int, rootApart bool) (ranks []int) {
	for rank := range size {
		if rank != root || !rootApart {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (o *orderedReduce) all() span { return span{0, len(o.ranks)} }

// owner returns the rank that ends up with the result for a span.
func (o *orderedReduce) owner(s span) int {
	if s.has(o.rootPlace) {
		return o.root
	}
	return o.ranks[s.lo]
}

// fetch returns a rank's partial result, which is own for this member.
func (o *orderedReduce) fetch(rank int, own Ref) Ref {
	if rank == o.me {
		return own
	}
	value := o.temporary()
	o.receive(rank, value)
	return value
}

// tree reduces in ⌈log n⌉ hops to the root's output.
func (o *orderedReduce) tree() {
	var result Ref
	if o.place >= 0 {
		result = o.up(o.all())
	}
	switch owner := o.owner(o.all()); o.me {
	case o.root:
		o.copy(output, o.fetch(owner, result))
	case owner:
		o.send(o.root, result)
	}
}

func (o *orderedReduce) up(s span) Ref {
	if s.size() == 1 {
		return input
	}
	var own Ref
	for _, block := range s.blocks(o.levels) {
		if block.has(o.place) {
			own = o.up(block)
			if o.me == o.owner(block) && o.me != o.owner(s) {
				o.send(o.owner(s), own)
			}
		}
	}
	if o.me != o.owner(s) {
		return own
	}
	return o.foldBlocks(s, o.levels, own)
}

// foldBlocks returns the result for s from those of its blocks. This member's is in own.
func (o *orderedReduce) foldBlocks(s span, levels int, own Ref) Ref {
	if s.isBlock(levels) {
		return o.fetch(o.owner(s), own)
	}
	left, right := s.halves()
	return o.fold(o.foldBlocks(left, levels-1, own), o.foldBlocks(right, levels-1, own))
}

// flat has the root merge every contribution itself, from the left.
func (o *orderedReduce) flat() {
	if o.me != o.root {
		o.send(o.root, input)
		return
	}
	result := o.fetch(o.ranks[0], input)
	for _, rank := range o.ranks[1:] {
		result = o.fold(result, o.fetch(rank, input))
	}
	o.copy(output, result)
}
