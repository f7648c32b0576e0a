package sim

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/wire"
)

// A history is all that has happened, as no task or driver could know it. Its
// methods check the promises: here those about steps, and in membership.go those
// about the driver's decisions.
type history struct {
	w      *world
	groups map[uint64]*group // by seat
	steps  map[position]*step

	versions  map[uint64]*wire.Version
	decisions map[uint64]*wire.Decision
	// latest is the last version stored, and gone holds its departures.
	latest *wire.Version
	gone   map[string]*wire.Departure
	// writtenOff holds the members that are gone, and whether the driver took them
	// for dead or expelled them.
	writtenOff map[uint64]bool
	// done holds the seats whose programs finished or left.
	done map[uint64]bool
	// begun is the first version whose stored decision shows that the shared state
	// was made. An expelled leader may yet wake in an earlier one.
	begun uint64

	// What faults there have been, which is what excuses a bad outcome.
	faulty, outage, checkpointLost bool
	breaks                         map[pair]int
}

type position struct{ version, step uint64 }

// A step is what the members did in one.
type step struct {
	position
	votes               int
	total               value
	before              *state // the shared state, in a round
	aborted, mismatched bool

	committers, failers []*group
	cause               *wire.Cause
	changes             []sighting
}

// A sighting is a member's TopologyChanges after a step.
type sighting struct {
	by      *group
	failed  bool
	changes *wire.Changes
}

func newHistory(w *world) history {
	return history{
		w: w, groups: map[uint64]*group{}, steps: map[position]*step{},
		versions: map[uint64]*wire.Version{}, decisions: map[uint64]*wire.Decision{},
		writtenOff: map[uint64]bool{}, done: map[uint64]bool{}, breaks: map[pair]int{},
	}
}

func (h *history) step(g *group, number uint64) *step {
	at := position{g.view.version.Number, number}
	if h.steps[at] == nil {
		h.steps[at] = &step{position: at}
	}
	return h.steps[at]
}

func (h *history) contribute(g *group, input value) *step {
	s := h.step(g, g.core.Step())
	s.total = s.total.plus(input)
	if s.before == nil {
		s.before = new(g.state)
	}
	if g.entry.State != "" && *s.before != g.state {
		h.w.failf("unequal state: %s has %v, and another member %v", g.name, g.state, *s.before)
	}
	return s
}

func (h *history) vote(g *group) { h.step(g, g.core.Step()).votes++ }

func (h *history) commit(g *group) {
	s := h.step(g, g.core.Step()-1)
	h.w.logf(g.name, "commits step %d of version %d", s.step, s.version)
	if size := len(g.view.version.Seats); s.votes != size {
		h.w.failf("not whole: %s committed step %d with %d votes of %d", g.name, s.step, s.votes, size)
	}
	if s.mismatched {
		h.w.failf("not checked: %s committed step %d, in which calls differ", g.name, s.step)
	}
	s.committers = append(s.committers, g)
	h.checkUniform(g, s)
}

func (h *history) result(g *group, s *step, total value) {
	if total != s.total {
		h.w.failf("not whole: %s has the result %v, and the inputs add up to %v", g.name, total, s.total)
	}
}

func (h *history) fail(g *group, cause *wire.Cause) {
	s := h.step(g, g.core.Step())
	h.w.logf(g.name, "fails step %d of version %d: %s", s.step, s.version, cause.Text)
	if cause == g.core.Out() {
		return // it is no survivor
	}
	if s.cause == nil {
		s.cause = cause
		h.w.seen[cause.Kind.String()]++
	}
	if !proto.Equal(cause, s.cause) {
		h.w.failf("not uniform: step %d fails with %q at %s, and with %q at %s", s.step, cause.Text, g.name, s.cause.Text, s.failers[0].name)
	}
	if cause.Kind == wire.Kind_KIND_MISMATCH && !s.mismatched || cause.Kind == wire.Kind_KIND_ABORTED && !s.aborted {
		h.w.failf("false cause: %s", cause.Text)
	}
	s.failers = append(s.failers, g)
	h.checkUniform(g, s)
}

func (h *history) checkUniform(g *group, s *step) {
	for _, c := range s.committers {
		if len(s.failers) > 0 && !h.writtenOff[c.seat] {
			h.w.failf("not uniform: %s committed step %d of version %d, and %s failed it", c.name, s.step, s.version, s.failers[0].name)
		}
	}
	if h.writtenOff[g.seat] {
		return
	}
	mine := sighting{g, g.core.Failed(), g.core.Changes()}
	for _, other := range s.changes {
		if other.changes != mine.changes && other.failed == mine.failed && !h.writtenOff[other.by.seat] && !proto.Equal(other.changes, mine.changes) {
			h.w.failf("not uniform: TopologyChanges is %v at %s, and %v at %s", mine.changes.Public(), g.name, other.changes.Public(), other.by.name)
		}
	}
	s.changes = append(s.changes, mine)
}

// lead checks a leader that offers its own state.
func (h *history) lead(g *group) {
	switch {
	case g.entered != nil:
	case g.view.version.Origin == wire.Origin_ORIGIN_UNSPECIFIED:
		h.w.failf("%s leads without holding the state", g.name)
	case h.begun > 0 && g.view.version.Number > h.begun:
		h.w.failf("silent reset: %s starts from nothing", g.name)
	}
}

func (h *history) missCheckpoint() {
	h.w.seen["missing checkpoint"]++
	if !h.checkpointLost {
		h.w.failf("a leader must resume from a checkpoint that nobody saved")
	}
}

// enter checks what UpdateTopology or Join is about to return.
func (h *history) enter(g *group, adopted state) {
	version := g.view.version
	if g.entered == nil {
		return
	}
	if adopted != g.state {
		h.w.failf("silent reset: %s held %v, and adopts %v", g.name, g.state, adopted)
	}
	var left []string
	for _, d := range version.Changes.Left {
		left = append(left, d.Id)
	}
	slices.Sort(left)
	joined := slices.Sorted(slices.Values(version.Changes.Joined))
	if !slices.Equal(left, onlyIn(g.entered, version)) || !slices.Equal(joined, onlyIn(version, g.entered)) {
		h.w.failf("wrong changes: %v, from %v to %v", version.Changes.Public(), versionText{g.entered}, versionText{version})
	}
}

// onlyIn returns the sorted ids of the seats that a has and b lacks.
func onlyIn(a, b *wire.Version) (ids []string) {
	for _, s := range a.Seats {
		if rankOf(b, s.Number) < 0 {
			ids = append(ids, s.Peer.Id)
		}
	}
	slices.Sort(ids)
	return ids
}
