package plan

// A span is the ranks [lo, hi).
type span struct{ lo, hi int }

func (s span) size() int         { return s.hi - s.lo }
func (s span) has(rank int) bool { return s.lo <= rank && rank < s.hi }

// halves splits a span; if its size is odd, the left half is the larger.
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
// half once. The last rank of a smaller half also sends to the unpaired rank.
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
