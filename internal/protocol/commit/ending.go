package commit

import (
	"fmt"
	"slices"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// reviewEnding ends a group that has lost its last holder, unless a checkpoint
// stands in for one. It reopens one that only ever lacked tasks.
func (c *Coordinator) reviewEnding(isStart bool) {
	state := c.state
	resumable := state.Version == nil || state.Entry.GetCheckpoint()
	hasNewTasks := len(c.members) == 0 && len(c.waiters) > 0 && !c.outlook.Closed && !c.isImpossible()
	if state.Ending.GetKind() == wire.Kind_KIND_TOO_FEW_TASKS && resumable && hasNewTasks {
		state.Ending = nil
		c.store()
	}
	switch {
	case state.Ending != nil || !isStart || state.Rerun && c.hasRerunState() || state.Version == nil:
	case c.leaderIs(mayFinish):
		c.end(wire.NewCause(wire.Kind_KIND_FINISHED, []string{state.Version.Leader}, "its last leader, %s, is done", state.Version.Leader))
	case !resumable:
		c.end(departed(wire.Kind_KIND_STATE_LOST, "no member is left that held it", c.departures()))
	}
}

// maxNamed bounds the tasks that an ending names. It is sent to each member, and stored for
// each, so after a mass loss it would otherwise cost the square of their number.
const maxNamed = 256

func (c *Coordinator) end(cause *wire.Cause) {
	cause.Tasks = cause.Tasks[:min(len(cause.Tasks), maxNamed)]
	c.state.Ending, c.shortage = cause, shortage{}
	c.store()
	c.emit(Event{Ending: cause})
}

// Abandon ends the group at once, for a reason outside it, unless it has ended.
func (c *Coordinator) Abandon(cause *wire.Cause) {
	if c.Over() {
		return
	}
	c.state.Abandoned = true
	c.end(cause)
	for _, s := range slices.Concat(c.members, c.waiters) {
		c.remove(s, wire.NewDeparture(s.Peer.Id, topology.Expelled, "the group has ended"), cause)
	}
}

// isReturning reports whether a waiter was a member to the end of the last version,
// and left it with Leave.
func (c *Coordinator) isReturning(s *seat) bool {
	leftIn := s.status.GetEntry().GetLeftIn()
	return !s.member && leftIn > 0 && leftIn == max(c.state.Version.GetNumber(), c.state.BaseVersion)
}

// renew starts a new group of the same name, if all have left this one and some return.
func (c *Coordinator) renew() {
	state := c.state
	if state.Ending.GetKind() != wire.Kind_KIND_FINISHED || len(c.members) > 0 || c.Failure() != nil {
		return
	}
	for _, w := range slices.Clone(c.waiters) {
		// The two groups would share one file, and each resume from the other's state.
		if c.isReturning(w) && (state.Entry.GetCheckpoint() || w.status.Entry.Checkpoint) {
			c.dropWithCause(w, wire.NewCause(wire.Kind_KIND_REFUSED, []string{w.Peer.Id},
				"%s cannot join again: the group has ended, and one with a checkpoint needs a name of its own", w.Peer.Id))
		}
	}
	if slices.ContainsFunc(c.waiters, c.isReturning) {
		c.state = &wire.GroupState{Name: state.Name, Rules: state.Rules, BaseVersion: state.Version.Number}
		c.cut = cut{}
		c.store()
	}
}

// MovedOn notes that an incarnation has asked to join a group. If it left this one
// with Leave, its part here is done, whatever becomes of it later.
func (c *Coordinator) MovedOn(incarnation uint64) {
	for _, a := range c.state.Absences {
		if a.Incarnation == incarnation && a.Departure.Why() == topology.Left && !a.MovedOn {
			a.MovedOn = true
			c.store()
		}
	}
}

func hasFinished(a *wire.Absence) bool { return a.MovedOn || a.Departure.Why() == topology.Finished }

// mayFinish also holds for a task that has left and is still running.
func mayFinish(a *wire.Absence) bool { return hasFinished(a) || a.Departure.Why() == topology.Left }

func (c *Coordinator) leaderIs(done func(*wire.Absence) bool) bool {
	return slices.ContainsFunc(c.state.Absences, func(a *wire.Absence) bool { return a.Departure.Id == c.state.Version.Leader && done(a) })
}

// Shortfall says why a group that everyone has left did not succeed, or returns
// nil. Its last leader and named roots must have finished, and the minimum of its last members.
func (c *Coordinator) Shortfall() *wire.Cause { return c.shortfall(hasFinished) }

// Failure returns the group's Shortfall once nothing can make that good.
func (c *Coordinator) Failure() *wire.Cause {
	if !c.Over() || c.state.Ending.Kind == wire.Kind_KIND_FINISHED && len(c.members) > 0 {
		return nil
	}
	return c.shortfall(mayFinish)
}

func (c *Coordinator) shortfall(done func(*wire.Absence) bool) *wire.Cause {
	state := c.state
	switch kind := state.Ending.GetKind(); {
	case state.Archived:
		return nil
	case state.Version == nil || kind == wire.Kind_KIND_TOO_FEW_TASKS || state.Abandoned:
		return state.Ending
	}
	others := c.departuresUnless(done)
	switch finished, needed := len(state.Absences)-len(others), int(state.Rules.Min); {
	case finished < needed:
		return departed(wire.Kind_KIND_TOO_FEW_TASKS, fmt.Sprintf("%d members had to finish and %d did", needed, finished), others)
	case !c.leaderIs(done):
		return departed(wire.Kind_KIND_UNSPECIFIED, fmt.Sprintf("its last leader, %s, did not finish", state.Version.Leader), others)
	}
	for _, root := range state.Roots {
		if !slices.ContainsFunc(state.Absences, func(a *wire.Absence) bool { return a.Departure.Id == root && done(a) }) {
			return departed(wire.Kind_KIND_UNSPECIFIED, fmt.Sprintf("%s, the root of an operator, did not finish", root), others)
		}
	}
	return nil
}

// Archive returns the little that must be kept of a group which has succeeded and
// which nobody is in, or nil for any other. A coordinator can resume from it.
func (c *Coordinator) Archive() *wire.GroupState {
	state := c.state
	if !c.Idle() || c.Shortfall() != nil {
		return nil
	}
	return &wire.GroupState{
		Name: state.Name, Rules: state.Rules, Entry: state.Entry, Ending: state.Ending, Archived: true,
		Version: &wire.Version{Number: state.Version.Number, Leader: state.Version.Leader}, Decision: &wire.Decision{},
	}
}
