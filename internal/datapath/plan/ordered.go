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
}

func (b *builder) ordered(root int, rootApart bool) *orderedReduce {
	ranks := participants(b.size, root, rootApart)
	return &orderedReduce{b, root, ranks, slices.Index(ranks, b.me), slices.Index(ranks, root)}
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
	mine, _ := s.around(o.place)
	own := o.up(mine)
	if o.me != o.owner(s) {
		if o.me == o.owner(mine) {
			o.send(o.owner(s), own)
		}
		return own
	}
	left, right := s.halves()
	return o.fold(o.fetch(o.owner(left), own), o.fetch(o.owner(right), own))
}

// down hands the root's output back along the links that up used.
func (o *orderedReduce) down(s span) {
	if s.size() == 1 {
		return
	}
	mine, theirs := s.around(o.place)
	if o.me == o.owner(s) {
		o.send(o.owner(theirs), output)
	} else if o.me == o.owner(mine) {
		o.receive(o.owner(s), output)
	}
	o.down(mine)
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
