package commit

import (
	"slices"
	"time"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// A member may die after the group's last commit, with its results unwritten, when
// the others are past making another step. So while a restart is possible, the first
// member to finish stays as the standby. The restarted task becomes a substitute: it
// gets the standby's final state and its old rank, and runs the rest of its program.

// epilogue is what a coordinator knows of that. None of it is stored, so after a
// restart of the driver such a death fails the group.
type epilogue struct {
	standby   *seat
	handovers uint64
}

// considerStandby precedes a member's departure.
func (c *Coordinator) considerStandby(s *seat) {
	if c.standby == nil && c.current(s) && s.status.Standby != 0 && !c.isAhead(s) {
		c.standby = s
	}
}

func (c *Coordinator) isStandby(incarnation uint64) bool {
	return c.standby != nil && c.standby.Peer.Incarnation == incarnation
}

func (c *Coordinator) releaseStandby() {
	s := c.standby
	c.standby = nil
	c.answer(s.Peer.Incarnation, s.Number, wire.NewCause(wire.Kind_KIND_FINISHED, nil, "no standby is needed"))
}

// reviewStandby lets the standby go once no substitute can be needed.
func (c *Coordinator) reviewStandby() {
	if c.standby == nil {
		return
	}
	mayReturn := func(s *seat) bool { return c.outlook.RestartsLeft[s.Peer.Id] > 0 }
	goesOn := c.asking > 0 || c.standby.status.Version != c.state.Version.GetNumber()
	possible := slices.ContainsFunc(c.members, mayReturn) || slices.ContainsFunc(c.state.Absences, c.isOpen)
	if goesOn || !possible || c.Over() || c.Shortfall() == nil {
		c.releaseStandby()
	}
}

// isOpen reports whether a substitute is running for an absent member, or one may come.
func (c *Coordinator) isOpen(a *wire.Absence) bool {
	switch id := a.Departure.Id; a.Departure.Why() {
	case topology.Died, topology.Failed, topology.Expelled:
		return c.outlook.RestartsLeft[id] > 0 || c.available[id] > 0 || slices.Contains(c.outlook.Coming, id)
	case topology.Left:
		return a.Substitute
	}
	return false
}

// awaitsSubstitutes reports whether substitutes, and only they, can make the group
// succeed. Half of its members must have finished: one may only have stopped early.
func (c *Coordinator) awaitsSubstitutes() bool {
	patience := time.Duration(c.state.Rules.PatienceMs) * time.Millisecond
	return c.standby != nil && len(c.members) == 0 && !c.Over() && c.waited < patience &&
		2*c.countAbsences(hasFinished) >= len(c.state.Absences) && c.Shortfall() != nil &&
		c.shortfall(func(a *wire.Absence) bool { return hasFinished(a) || c.isOpen(a) }) == nil
}

// admitSubstitutes starts one at a time, since the standby serves one at a time.
func (c *Coordinator) admitSubstitutes() {
	isRunning := func(a *wire.Absence) bool { return a.Substitute && a.Departure.Why() == topology.Left }
	c.isShort = !slices.ContainsFunc(c.state.Absences, isRunning)
	if !c.isShort {
		return
	}
	for _, a := range c.state.Absences {
		i := slices.IndexFunc(c.waiters, func(w *seat) bool {
			entry, want := w.status.Entry, c.state.Entry
			return w.connected && w.Peer.Id == a.Departure.Id && entry.GetState() == want.GetState() && entry.GetStateless() == want.GetStateless()
		})
		if i >= 0 && c.isOpen(a) {
			c.substitute(c.waiters[i], a)
			return
		}
	}
}

// substitute puts a waiter in an absent member's place. It counts as a task that has
// left and is still running, so its outcome becomes that member's.
func (c *Coordinator) substitute(w *seat, a *wire.Absence) {
	out := wire.NewCause(wire.Kind_KIND_FINISHED, []string{w.Peer.Id}, "%s was restarted after the group's last commit", w.Peer.Id)
	a.Incarnation, a.Departure, a.Substitute = w.Peer.Incarnation, wire.NewDeparture(w.Peer.Id, topology.Left, ""), true
	c.store()
	c.drop(w)
	c.remember(w.Number, out)
	c.shortage = shortage{}

	c.handovers++
	giver := c.standby
	pair := &wire.Version{Number: c.handovers, Leader: giver.Peer.Id, Seats: []*wire.Seat{
		{Number: w.Number, Peer: w.Peer}, {Number: giver.status.Standby, Peer: giver.Peer, Holder: true},
	}}
	c.ready.Send = append(c.ready.Send,
		Envelope{w.Peer.Incarnation, &wire.Directive{
			Group: c.state.Name, Seat: w.Number, Out: out, Handover: &wire.Handover{Pair: pair, Last: c.state.Version},
		}},
		Envelope{giver.Peer.Incarnation, &wire.Directive{
			Group: c.state.Name, Seat: giver.Number, Out: out, Standby: true, Handover: &wire.Handover{Pair: pair},
		}})
}
