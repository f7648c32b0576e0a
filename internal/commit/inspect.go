package commit

import (
	"fmt"
	"slices"
	"time"

	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

// Begun reports whether the group has had a version.
func (c *Coordinator) Begun() bool { return c.state.Version != nil }

// Over reports whether no version can follow.
func (c *Coordinator) Over() bool { return c.state.Ending != nil }

// Members returns the tasks that are in the group.
func (c *Coordinator) Members() (peers []*wire.Peer) {
	for _, s := range c.members {
		peers = append(peers, s.Peer)
	}
	return peers
}

// Shortfall says why a group that everyone has left did not succeed, or returns
// nil. Its last leader must have finished, and the minimum of its last members.
func (c *Coordinator) Shortfall() *wire.Cause {
	if c.state.Version == nil {
		return c.state.Ending
	}
	others := slices.DeleteFunc(c.departures(), func(d *wire.Departure) bool { return d.Why() == topology.Finished })
	finished, needed := len(c.state.Absences)-len(others), int(c.state.Rules.Min)
	switch {
	case c.state.Ending.GetKind() == wire.Kind_KIND_TOO_FEW_TASKS:
		return c.state.Ending
	case finished < needed:
		return departed(wire.Kind_KIND_TOO_FEW_TASKS, fmt.Sprintf("%d members had to finish and %d did", needed, finished), others)
	case !c.leaderWent(topology.Finished):
		return departed(wire.Kind_KIND_UNSPECIFIED, fmt.Sprintf("its last leader, %s, did not finish", c.state.Version.Leader), others)
	}
	return nil
}

// Retired reports whether the group has succeeded and has a checkpoint, which a
// later job must not resume from.
func (c *Coordinator) Retired() bool {
	return c.state.Entry.GetCheckpoint() && len(c.members) == 0 && c.Shortfall() == nil
}

// Detains reports whether the incarnation led the group, and has finished before
// it is known whether the group will be Retired. Someone must be left to act on that.
func (c *Coordinator) Detains(incarnation uint64) bool {
	return c.state.Entry.GetCheckpoint() && len(c.members) > 0 && c.state.Ending == nil &&
		slices.ContainsFunc(c.state.Absences, func(a *wire.Absence) bool {
			return a.Incarnation == incarnation && a.Departure.Id == c.state.Version.Leader && a.Departure.Why() == topology.Finished
		})
}

// Indispensable returns the incarnations whose loss now would take the holders
// below the minimum, or would spoil the group's end.
func (c *Coordinator) Indispensable() (incarnations []uint64) {
	holders := slices.DeleteFunc(slices.Clone(c.members), func(s *seat) bool { return !c.holds(s) })
	finishing := slices.ContainsFunc(c.state.Absences, func(a *wire.Absence) bool { return a.Departure.Why() == topology.Finished })
	if len(holders) > int(c.state.Rules.Min) && !finishing {
		return nil
	}
	for _, s := range holders {
		incarnations = append(incarnations, s.Peer.Incarnation)
	}
	return incarnations
}

// A Stall is tasks waiting in one place.
type Stall struct {
	// Waiting holds those who wait, and Awaited those who keep them waiting.
	Waiting, Awaited []string
	// Where is the call, and Why what the wait is for if not for Awaited.
	Where, Why string
	For        time.Duration
}

// String gives the stall as a sentence.
func (s Stall) String() string {
	verb := "has"
	if len(s.Waiting) > 1 {
		verb = "have"
	}
	whom := s.Why
	if len(s.Awaited) > 0 {
		whom = list(s.Awaited)
	}
	return fmt.Sprintf("%s %s waited %v in %s for %s", list(s.Waiting), verb, s.For.Round(time.Second), s.Where, whom)
}

// Stall says who waits in the group, if anyone does. Spares do not count.
func (c *Coordinator) Stall() (stall Stall, ok bool) {
	wait := func(s *seat, where string, before time.Duration) {
		stall.Waiting = append(stall.Waiting, s.Peer.Id)
		if waited := c.now - s.since + before; waited >= stall.For {
			stall.For, stall.Where = waited, where
		}
	}
	stall.Why = "each other"
	for _, s := range c.members {
		switch calls := s.status.GetWait().GetTrace().GetCalls(); {
		case c.wantsNext(s):
			wait(s, "UpdateTopology", 0)
		case c.current(s) && len(calls) > 0:
			// A member tells of a wait after a second of it.
			wait(s, fmt.Sprintf("%s, step %d,", describe(calls[len(calls)-1]), s.status.Wait.Trace.Step), time.Second)
		default:
			stall.Awaited = append(stall.Awaited, s.Peer.Id)
		}
	}
	seats := c.candidates()
	if len(stall.Waiting) == 0 || c.lacking {
		for _, w := range seats[len(c.members):] {
			wait(w, "Join", 0)
		}
	}
	if c.lacking {
		stall.Awaited = c.missing()
		if len(stall.Awaited) == 0 {
			stall.Awaited = c.outlook.Coming
		}
		stall.Why = fmt.Sprintf("more tasks: it has %d, its size is %d and its minimum %d", len(seats), c.state.Rules.Size, c.state.Rules.Min)
	}
	return stall, len(stall.Waiting) > 0
}
