package plan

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
	temps     int
}

func (b *builder) ordered(size, root int, rootApart bool) *orderedReduce {
	o := &orderedReduce{builder: b, root: root, place: -1, rootPlace: -1}
	for rank := range size {
		if rank == root && rootApart {
			continue
		}
		if rank == b.me {
			o.place = len(o.ranks)
		}
		if rank == root {
			o.rootPlace = len(o.ranks)
		}
		o.ranks = append(o.ranks, rank)
	}
	return o
}

func (o *orderedReduce) all() span { return span{0, len(o.ranks)} }

func (o *orderedReduce) temp() Ref {
	o.temps++
	return in(o.temps)
}

// holder returns the rank that ends up with the result for a span.
func (o *orderedReduce) holder(s span) int {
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
	value := o.temp()
	o.receive(rank, value)
	return value
}

// tree reduces in ⌈log n⌉ hops to the root's output.
func (o *orderedReduce) tree() {
	var result Ref
	if o.place >= 0 {
		result = o.up(o.all())
	}
	switch holder := o.holder(o.all()); o.me {
	case o.root:
		o.copy(output, o.fetch(holder, result))
	case holder:
		o.send(o.root, result)
	}
}

func (o *orderedReduce) up(s span) Ref {
	if s.size() == 1 {
		return input
	}
	mine, _ := s.around(o.place)
	own := o.up(mine)
	if o.me != o.holder(s) {
		if o.me == o.holder(mine) {
			o.send(o.holder(s), own)
		}
		return own
	}
	left, right := s.halves()
	result := o.temp()
	o.merge(result, o.fetch(o.holder(left), own), o.fetch(o.holder(right), own))
	return result
}

// down hands the root's output back along the links that up used.
func (o *orderedReduce) down(s span) {
	if s.size() == 1 {
		return
	}
	mine, theirs := s.around(o.place)
	if o.me == o.holder(s) {
		o.send(o.holder(theirs), output)
	} else if o.me == o.holder(mine) {
		o.receive(o.holder(s), output)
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
		left := result
		result = o.temp()
		o.merge(result, left, o.fetch(rank, input))
	}
	o.copy(output, result)
}
