package replica

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// A planner walks the decoded state beside the present one.
type planner struct {
	walker
	adoption
	originMap
	// shared holds the decoded state's blocks, whose views it collects anew.
	shared []*plannedBlock
	// A block waits until all that can be reached without it has been seen, so
	// that the best of its views can be chosen. Those with a covering view go first.
	covered []*plannedBlock
	partial []partialView
	// taken holds the targets so far, if there are blocks to choose for.
	taken map[unsafe.Pointer]bool
	// abandoned is the present memory that cannot take what replaces it.
	abandoned []span
}

// A plannedBlock is memory that several references of the decoded state share.
type plannedBlock struct {
	block
	// outer is the type of elements that the block is an array of.
	outer           *shape
	queued, entered bool
	move            *move
}

type partialView struct {
	*reference
	of *plannedBlock
}

// planAdoption changes neither state. Unless mayShare is set, it takes the decoded one to have no blocks.
func planAdoption(root slot, l originMap, mayShare, guessed bool) (*adoption, error) {
	var survey walker
	alone := root
	alone.counterpart = nil
	if mayShare {
		survey.visit(alone)
	}

	p := &planner{originMap: l, taken: map[unsafe.Pointer]bool{}}
	for _, b := range sharedBlocks(survey.references) {
		outer, ok := b.outermost()
		if !ok {
			return nil, fmt.Errorf("%s shares memory with a value of another type", nameOf(alone, b.views[0].path))
		}
		p.shared = append(p.shared, &plannedBlock{block: block{span: b.span}, outer: outer.elem()})
	}
	p.follow = p.planReference
	p.visit(root)
	p.enterBlocks()
	for _, b := range p.shared {
		p.finishBlock(b)
	}
	p.dropConflicts()
	p.sortAbandoned()
	for _, s := range p.walker.locals {
		switch {
		case !p.isStale(s):
			p.adoption.locals = append(p.adoption.locals, s)
		case !guessed: // with a guessed layout the field is left zero, for the program to set
			return nil, fmt.Errorf("%s, which the codec skips, refers to memory that the adopted state has outgrown or replaced; "+
				"set it only after Join", nameOf(alone, s.path))
		}
	}
	return &p.adoption, nil
}

// planReference plans for a reference, and reports whether the walk should enter it at once.
func (p *planner) planReference(r *reference) bool {
	p.applyOrigin(r)
	if r.length == 0 {
		p.empties = append(p.empties, r)
		return false
	}
	i := overlapping(p.shared, spanOf(r.start, r.extent()))
	if i < 0 {
		if m := p.planMove(r); m != nil {
			m.views = []view{{r, 0}}
		}
		return true
	}
	b := p.shared[i]
	b.views = append(b.views, view{r, r.address() - b.from})
	switch {
	case !b.isWhole(r):
		p.partial = append(p.partial, partialView{r, b})
	case !b.queued:
		b.queued = true
		p.covered = append(p.covered, b)
	}
	return false
}

func (b *plannedBlock) isWhole(r *reference) bool {
	return b.isCoveredBy(r) && (r.elem() == b.outer || r.elem().flat && b.outer.flat || r.path == 0)
}

// fits reports whether the counterpart's memory can take what r refers to. The spare
// capacity of a private slice may be in use by its type, in a way that is not known.
func (r *reference) fits() bool {
	target := r.target()
	return !r.replaced && (target.length == r.length || !r.private && target.capacity >= r.length)
}

// planMove returns nil if what r refers to must stay in its new memory.
func (p *planner) planMove(r *reference) *move {
	target := r.target()
	if !r.fits() {
		if target.length > 0 && !r.private {
			p.abandoned = append(p.abandoned, spanOf(target.start, uintptr(target.length)*r.unit()))
		}
		return nil
	}
	m := &move{outer: r, length: r.length, from: r.start, to: target.start, rank: fittingRank, order: len(p.moves)}
	if r.path == 0 {
		m.rank = rootRank
	} else if r.length > target.length {
		m.rank = growingRank
	}
	if len(p.shared) > 0 {
		p.taken[m.to] = true
	}
	p.moves = append(p.moves, m)
	return m
}

func (p *planner) enterBlocks() {
	for len(p.covered)+len(p.partial) > 0 {
		if len(p.covered) == 0 {
			v := p.partial[0]
			p.partial = p.partial[1:]
			if !v.of.entered {
				p.enter(v.reference)
			}
			continue
		}
		b := p.covered[0]
		p.covered = p.covered[1:]
		best := slices.MinFunc(b.views, func(x, y view) int { return p.cost(b, x) - p.cost(b, y) })
		b.entered, b.move = true, p.planMove(best.reference)
		p.enter(best.reference)
	}
}

// cost ranks a block's views by how well their counterparts' memory suits it. A pointer to a
// model's best layer, say, may at present point to another layer, whose memory is already taken.
func (p *planner) cost(b *plannedBlock, v view) int {
	switch {
	case !b.isWhole(v.reference):
		return 3
	case !v.fits():
		return 2
	case p.taken[v.target().start]:
		return 1
	}
	return 0
}

// finishBlock gives a block's move all its views. One that no view covers moves
// only if the counterparts overlap in the same way.
func (p *planner) finishBlock(b *plannedBlock) {
	if b.move != nil {
		b.move.views = b.views
	}
	first := slices.IndexFunc(b.views, func(v view) bool { return v.offset == 0 && v.elem() == b.outer })
	if b.entered || first < 0 {
		return
	}
	outer := b.views[first].reference
	target := outer.target()
	if slices.ContainsFunc(b.views, func(v view) bool { return !v.fits() || v.target().address() != target.address()+v.offset }) {
		return
	}
	m := p.planMove(outer)
	m.views, m.length = b.views, int(b.size()/outer.unit())
}

// dropConflicts drops the moves whose targets are taken. That happens where the present
// state shares memory and the adopted one does not.
func (p *planner) dropConflicts() {
	slices.SortFunc(p.moves, func(a, b *move) int { return cmp.Compare(uintptr(a.to), uintptr(b.to)) })
	kept := p.moves[:0]
	for _, m := range p.moves {
		last := len(kept) - 1
		switch {
		case last < 0 || kept[last].bounds().to <= m.bounds().from:
			kept = append(kept, m)
		case m.precedes(kept[last]):
			kept[last] = m
		}
	}
	p.moves = kept
}

func (m *move) precedes(other *move) bool {
	return cmp.Or(cmp.Compare(m.rank, other.rank), cmp.Compare(other.bounds().size(), m.bounds().size()), m.order-other.order) < 0
}

// sortAbandoned makes the spans' ends ascend as well as their starts, for searching.
func (p *planner) sortAbandoned() {
	slices.SortFunc(p.abandoned, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	for i := 1; i < len(p.abandoned); i++ {
		p.abandoned[i].to = max(p.abandoned[i].to, p.abandoned[i-1].to)
	}
}

// isStale reports whether a field that the member keeps would go on referring to
// memory which the state leaves. Such a field may lead to anything, even to maps
// that other goroutines are changing, so the search is shallow.
func (p *planner) isStale(s slot) (stale bool) {
	const maxReferences = 256
	if len(p.abandoned) == 0 || s.counterpart == nil || !s.hasSlots || !s.value(s.at).IsZero() {
		return false
	}
	var w walker
	w.follow = func(r *reference) bool {
		memory := spanOf(r.start, r.extent())
		stays := overlapping(p.moves, memory) >= 0
		stale = stale || !stays && overlapping(p.abandoned, memory) >= 0
		return !stays && r.kind != reflect.Map && len(w.references) < maxReferences
	}
	w.visit(slot{shape: s.shape, at: s.counterpart})
	return stale
}
