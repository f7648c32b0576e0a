package plan

import "math/bits"

// halving is a reduce-scatter by recursive halving, which redistribute completes to
// an allreduce. The two take 2⌈log n⌉ hops, and a member sends about twice the value's
// size in all, which is the least possible.
func (b *builder) halving(s span, dst, own Ref) {
	if s.size() == 1 {
		return
	}
	mine, _ := s.around(b.me)
	b.halving(mine, dst, own)
	sum := dst
	if mine.size() == 1 {
		sum = own
	}
	for _, m := range s.moves() {
		if m.from == b.me {
			b.send(m.to, sum.part(m.part, 1<<s.halvings()))
		} else if m.to == b.me {
			b.reduce(m.from, dst.part(m.part, 1<<s.halvings()), sum.part(m.part, 1<<s.halvings()))
		}
	}
}

// redistribute hands each finished part back along the moves that summed it.
func (b *builder) redistribute(s span, sum Ref) {
	if s.size() == 1 {
		return
	}
	for _, m := range s.moves() {
		if m.to == b.me {
			b.send(m.from, sum.part(m.part, 1<<s.halvings()))
		} else if m.from == b.me {
			b.receive(m.to, sum.part(m.part, 1<<s.halvings()))
		}
	}
	mine, _ := s.around(b.me)
	b.redistribute(mine, sum)
}

// halvings says into how many parts the sum of s ends up cut: the largest
// power of two that its size allows.
func (s span) halvings() int { return bits.Len(uint(s.size())) - 1 }

// A move takes one half's sum of a part to the rank that has the other half's.
type move struct{ part, from, to int }

// moves returns the moves that join the halves of s, by part.
func (s span) moves() []move {
	moves := make([]move, 1<<s.halvings())
	for part := range moves {
		moves[part] = s.move(part)
	}
	return moves
}

// move gives the parts to the two halves in turn, unless the left one has an
// owner for each already. That is how a size that is no power of two folds in.
func (s span) move(part int) move {
	left, right := s.halves()
	owner := func(half span) int {
		if half.size() == 1 {
			return half.lo
		}
		return half.move(part >> (s.halvings() - half.halvings())).to
	}
	if part%2 == 1 && left.halvings() < s.halvings() {
		return move{part, owner(left), owner(right)}
	}
	return move{part, owner(right), owner(left)}
}
