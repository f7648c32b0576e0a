package driver

import (
	"maps"
	"slices"

	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/protocol/wire"
)

// standing returns what a launcher needs to know.
func (j *job) standing() *wire.Standing {
	s, seated, needed := &wire.Standing{Over: j.ended()}, map[uint64]bool{}, map[uint64]bool{}
	for _, g := range j.groups {
		// Killing tasks as they start could keep a group from ever forming.
		for _, seat := range g.Seats() {
			seated[seat.Peer.Incarnation] = true
		}
		for _, incarnation := range g.Indispensable() {
			needed[incarnation] = true
		}
	}
	heard, doubtful := map[string]bool{}, false
	for incarnation, r := range j.runs {
		if r.Outcome == nil && !r.away() {
			heard[r.Peer.Id], doubtful = true, doubtful || !r.connected
			if seated[incarnation] && !needed[incarnation] {
				s.Expendable = append(s.Expendable, r.Peer.Id)
			}
		}
	}
	if doubtful { // a task without a stream may be dead, and still count as a holder
		s.Expendable = nil
	}
	for _, r := range j.runs {
		// An id with a successor, even one that is only starting, is not silent.
		killable := r.silent || r.ousted != nil && j.now >= r.ousted.killable
		if id := r.Peer.Id; killable && r.Outcome == nil && !heard[id] && len(j.starts[id]) <= 1 {
			s.Silent = append(s.Silent, r.Peer.Id)
		}
	}
	slices.Sort(s.Expendable)
	slices.Sort(s.Silent)
	if err := j.failure(); err != nil {
		s.Failure = err.Error()
	}
	s.Job, s.Stateful, s.Unrestartable = j.state.Id, j.statefulGroups(), slices.Sorted(maps.Keys(j.unrestartable))
	s.ChaosTargets, s.NoChaosTarget = j.chaosTargets()
	s.GraceMs = j.longGraces()
	return s
}

// longGraces returns the grace, in milliseconds, of each task that needs longer to stop
// than a launcher allows unasked.
func (j *job) longGraces() map[string]int64 {
	graces := map[string]int64{}
	for _, r := range j.runs {
		if id, grace := r.Peer.Id, r.Peer.GraceMs; !r.exited() && launch.StopTime(grace) > launch.DefaultStopTime {
			graces[id] = max(graces[id], grace)
		}
	}
	return graces
}
