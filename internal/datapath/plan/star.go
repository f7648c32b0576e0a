package plan

// starLevels is how many levels of halves one centre of a star adds up.
const starLevels = 3

// In a star every value goes to a centre, which sends the sum back; larger groups have
// stars of stars. Its 2(n-1) frames are the fewest possible, and most members run
// only once per call, which is what counts when members take turns on a core.

// stars halves s so many times, and has a star in each block. Their centres, which should
// each have a core, add by recursive doubling.
func (b *builder) stars(s span, halvings int) {
	var centres []int
	var mine span
	for _, block := range s.blocks(halvings) {
		centres = append(centres, block.lo)
		if block.has(b.me) {
			mine = block
		}
	}
	own := b.starUp(mine, starLevels)
	b.among(centres, func(s span) { b.allReduceStripe(s, output, own, false) })
	b.starDown(mine, starLevels, output)
}

// starUp leaves the sum of s with its first rank, and returns where.
func (b *builder) starUp(s span, levels int) Ref {
	if s.size() == 1 {
		return input
	}
	var own Ref
	for _, block := range s.blocks(levels) {
		if block.has(b.me) {
			own = b.starUp(block, levels)
			if b.me == block.lo && b.me != s.lo {
				b.send(s.lo, own)
			}
		}
	}
	if b.me != s.lo {
		return own
	}
	b.sumBlocks(s, levels, output, own)
	return output
}

// sumBlocks puts the sum of the blocks of s, which has several, in dst. The centre's
// own block is in own.
func (b *builder) sumBlocks(s span, levels int, dst, own Ref) {
	left, right := s.halves()
	switch {
	case !left.isBlock(levels - 1):
		b.sumBlocks(left, levels-1, dst, own)
		own = dst
	case left.lo != b.me:
		b.receive(left.lo, dst)
		own = dst
	}
	if right.isBlock(levels - 1) {
		b.reduce(right.lo, dst, own)
		return
	}
	other := output.inScratch(dst.Scratch + 1)
	b.sumBlocks(right, levels-1, other, other)
	b.merge(dst, own, other)
}

// starDown hands values from the first rank of s to all the others.
func (b *builder) starDown(s span, levels int, values ...Ref) {
	if s.size() == 1 {
		return
	}
	var mine span
	for _, block := range s.blocks(levels) {
		if block.has(b.me) {
			mine = block
		} else if b.me == s.lo {
			for _, value := range values {
				b.send(block.lo, value)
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

func (s span) isBlock(levels int) bool { return levels == 0 || s.size() == 1 }

// blocks returns the spans that lie the given number of halvings below s.
func (s span) blocks(levels int) []span {
	if s.isBlock(levels) {
		return []span{s}
	}
	left, right := s.halves()
	return append(left.blocks(levels-1), right.blocks(levels-1)...)
}
