package plan

import "math/bits"

// These allreduces combine contributions in the same order: a span of ranks is
// the sum of its two halves. So the choice among the plans below changes the
// time that a call takes, and never a bit of its result.

// A span is the ranks [lo, hi).
type span struct{ lo, hi int }

func (s span) size() int         { return s.hi - s.lo }
func (s span) has(rank int) bool { return s.lo <= rank && rank < s.hi }

// halves splits a span; the left half takes an odd rank out.
func (s span) halves() (left, right span) {
	mid := s.lo + (s.size()+1)/2
	return span{s.lo, mid}, span{mid, s.hi}
}

// around returns the half that has the rank, and the other.
func (s span) around(rank int) (mine, theirs span) {
	left, right := s.halves()
	if left.has(rank) {
		return left, right
	}
	return right, left
}

// partners pairs the ranks of two halves so that each hears from the other
// half once. The last rank of a smaller half also serves the odd rank out.
func partners(rank int, mine, theirs span) (from int, to []int) {
	i := rank - mine.lo
	from = theirs.lo + min(i, theirs.size()-1)
	if i < theirs.size() {
		to = append(to, from)
	}
	if i == mine.size()-1 && theirs.size() > mine.size() {
		to = append(to, theirs.hi-1)
	}
	return from, to
}

// doubling is recursive doubling: once each half knows its own sum, partners
// swap. It takes ⌈log n⌉ hops, each with the whole value. The sum goes to dst;
// the level below uses spare, so that no op overwrites what is being sent.
func (b *builder) doubling(s span, own, dst, spare Ref) Ref {
	if s.size() == 1 {
		return own
	}
	mine, theirs := s.around(b.me)
	sum := b.doubling(mine, own, spare, dst)
	from, to := partners(b.me, mine, theirs)
	for _, peer := range to {
		b.send(peer, sum)
	}
	b.reduce(from, dst, sum)
	return dst
}

// starLevels is how many levels of halves one hub of a star takes on.
const starLevels = 3

// star sends every value to a hub, which sends the sum back; larger groups
// have hubs of hubs. Its 2(n-1) frames are the fewest possible, and a spoke
// runs once per call, which is what counts when members take turns on a core.
func (b *builder) star(s span) {
	b.copy(output, b.starUp(s, starLevels))
	b.starDown(s, starLevels, output)
}

// starUp leaves the sum of s with its first rank, and returns where.
func (b *builder) starUp(s span, levels int) Ref {
	if s.size() == 1 {
		return input
	}
	var own Ref
	for _, arm := range s.arms(levels) {
		if arm.has(b.me) {
			own = b.starUp(arm, levels)
			if b.me == arm.lo && b.me != s.lo {
				b.send(s.lo, own)
			}
		}
	}
	if b.me != s.lo {
		return own
	}
	b.sumArms(s, levels, output, own)
	return output
}

// sumArms puts the sum of the arms of s, which has several, in dst. The hub's
// own arm is in own.
func (b *builder) sumArms(s span, levels int, dst, own Ref) {
	left, right := s.halves()
	switch {
	case !left.isArm(levels - 1):
		b.sumArms(left, levels-1, dst, own)
		own = dst
	case left.lo != b.me:
		b.receive(left.lo, dst)
		own = dst
	}
	if right.isArm(levels - 1) {
		b.reduce(right.lo, dst, own)
		return
	}
	other := output.held(dst.Scratch + 1)
	b.sumArms(right, levels-1, other, other)
	b.merge(dst, own, other)
}

// starDown hands values from the first rank of s to all the others.
func (b *builder) starDown(s span, levels int, values ...Ref) {
	if s.size() == 1 {
		return
	}
	var mine span
	for _, arm := range s.arms(levels) {
		if arm.has(b.me) {
			mine = arm
		} else if b.me == s.lo {
			for _, value := range values {
				b.send(arm.lo, value)
			}
		}
	}
	if b.me == mine.lo && b.me != s.lo {
		for _, value := range values {
			b.receive(s.lo, value)
		}
	}
	b.starDown(mine, levels, values...)
}

func (s span) isArm(levels int) bool { return levels == 0 || s.size() == 1 }

// arms returns the spans that lie the given number of halvings below s.
func (s span) arms(levels int) []span {
	if s.isArm(levels) {
		return []span{s}
	}
	left, right := s.halves()
	return append(left.arms(levels-1), right.arms(levels-1)...)
}

// halving is a reduce-scatter by recursive halving, then its mirror image as an
// allgather. It takes 2⌈log n⌉ hops, and a member sends about twice the value's
// size in all, which is the least possible.
func (b *builder) halving(s span, own Ref) {
	if s.size() == 1 {
		return
	}
	mine, _ := s.around(b.me)
	b.halving(mine, own)
	held := output
	if mine.size() == 1 {
		held = own
	}
	for _, m := range s.moves() {
		if m.from == b.me {
			b.send(m.to, held.part(m.part, 1<<s.halvings()))
		} else if m.to == b.me {
			b.reduce(m.from, output.part(m.part, 1<<s.halvings()), held.part(m.part, 1<<s.halvings()))
		}
	}
}

// unhalving hands each finished part back along the moves that summed it.
func (b *builder) unhalving(s span) {
	if s.size() == 1 {
		return
	}
	for _, m := range s.moves() {
		if m.to == b.me {
			b.send(m.from, output.part(m.part, 1<<s.halvings()))
		} else if m.from == b.me {
			b.receive(m.to, output.part(m.part, 1<<s.halvings()))
		}
	}
	mine, _ := s.around(b.me)
	b.unhalving(mine)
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
