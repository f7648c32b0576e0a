package commit

import (
	"time"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/topology"
)

const (
	// TickInterval is the time that one Tick stands for. Counting ticks rather
	// than reading a clock means that a driver which was itself frozen does not
	// wake to find everyone overdue.
	TickInterval = 100 * time.Millisecond
	// Grace is how long either side waits for the other's part in a cut.
	Grace = 10 * time.Second
	// maxFormer bounds how many former seats are remembered.
	maxFormer = 1024
)

// A Coordinator is the driver's side of the protocol, for one group. Events
// only note what happened; Ready acts on them.
type Coordinator struct {
	// Spreading may be changed before the first event.
	Spreading Spreading

	state *wire.GroupState
	// amendment leads to the state's version. It is nil for the first, and after
	// a restart.
	amendment *wire.Amendment

	roster
	// declared holds the ranks of the rules' members.
	declared map[string]int
	// unchecked holds the waiters whose entry has yet to be compared with the group's.
	unchecked []*seat
	// stale holds the seats that have yet to be sent the coordinator's position.
	stale   []*seat
	spreads [audiences]*spread
	outlook Outlook

	cut
	shortage
	// former holds the answers for seats that are no more, so that a status
	// still on its way does not pass for a new task's.
	former      map[uint64]*wire.Cause
	formerOrder []uint64
	breaks      breaks
	// standbys holds the waiters that are, until they are seated or dropped.
	standbys []*seat

	// nextNotice is the earliest time for one.
	nextNotice time.Duration

	now   time.Duration
	ready Ready
}

// Ready is what the driver must do, in this order.
type Ready struct {
	// Store, if set, must be durable before anything else is done.
	Store *wire.GroupState
	// Send holds directives for tasks. One that cannot be delivered is dropped.
	Send []Envelope
	// Events say what happened.
	Events []Event
}

// An Envelope is a directive for one incarnation.
type Envelope struct {
	To        uint64
	Directive *wire.Directive
}

// An Event has exactly one field set.
type Event struct {
	Version   *wire.Version
	Departure *wire.Departure
	Decision  *wire.Decision
	Ending    *wire.Cause
	Rerun     *Rerun
}

// NewCoordinator resumes from a stored state, which it owns from then on. A new
// group's has only a name and rules.
func NewCoordinator(state *wire.GroupState) *Coordinator {
	c := &Coordinator{
		state: state, roster: newRoster(state.Version.GetNumber()), declared: map[string]int{},
		former: map[uint64]*wire.Cause{}, Spreading: Spreading{FanOut: 8, Above: 4 << 10},
	}
	for rank, id := range state.Rules.GetMembers() {
		c.declared[id] = rank
	}
	absent := map[uint64]bool{}
	for _, a := range state.Absences {
		absent[a.Seat] = true
		c.remember(a.Seat, a.Out)
		c.expelled = c.expelled || a.Departure.Why() == topology.Expelled
	}
	for _, s := range state.Version.GetSeats() {
		if !absent[s.Number] {
			c.add(&seat{Seat: s, member: true})
		}
	}
	c.revoked = state.Revoked || len(state.Absences) > 0 || state.Decision != nil
	c.entered = state.Decision.GetCommit().GetSteps() > 0
	return c
}

// Hear takes in a task's status.
func (c *Coordinator) Hear(from *wire.Peer, status *wire.Status) {
	s := c.seats[status.Seat]
	if s == nil {
		if out := c.refusal(from, status); out != nil {
			c.answer(from.Incarnation, status.Seat, out)
			return
		}
		s = &seat{Seat: &wire.Seat{Number: status.Seat, Peer: from}}
		c.add(s)
		c.unchecked = append(c.unchecked, s)
	}
	if s.Peer.Incarnation != from.Incarnation {
		return
	}
	if !s.connected {
		c.markStale(s)
	}
	c.update(s, status, true)
	s.since = c.now
	c.noteReceipt(s)
	c.noteStandby(s)
	if c.current(s) {
		if status.Entered && c.state.Decision == nil {
			c.noteEntry()
		}
		c.takeReport(s)
	}
	if d := status.Departure; d != nil {
		c.remove(s, wire.NewDeparture(s.Peer.Id, d.Why(), d.Detail), nil)
	} else if c.isAhead(s) {
		// It may have asked for the next version already, and would then never hear the decision.
		c.remove(s, wire.NewDeparture(s.Peer.Id, topology.Expelled, committedAlone), nil)
	}
}

// refusal returns why an unknown seat may not wait to join, or nil.
func (c *Coordinator) refusal(from *wire.Peer, status *wire.Status) *wire.Cause {
	id, allowed := []string{from.Id}, c.state.Rules.Members
	_, declared := c.declared[from.Id]
	switch {
	case c.former[status.Seat] != nil:
		return c.former[status.Seat]
	case status.Version > 0 || status.Departure != nil:
		return wire.NewCause(wire.Kind_KIND_EXPELLED, id, "%s is no longer a member", from.Id)
	case len(allowed) > 0 && !declared:
		return wire.NewCause(wire.Kind_KIND_REFUSED, id, "%s is not among the declared members: %s", from.Id, text.List(allowed))
	case len(c.waiters) >= topology.MaxMembers:
		return wire.NewCause(wire.Kind_KIND_REFUSED, id, "%s cannot join: %d tasks wait already", from.Id, len(c.waiters))
	}
	return nil
}

// Disconnect notes that an incarnation's stream has ended.
func (c *Coordinator) Disconnect(incarnation uint64) {
	for _, s := range c.seatsOf(incarnation) {
		c.update(s, s.status, false)
		c.cancelDelivery(s)
	}
}

// Remove takes an incarnation out of the group: it has ended, or is expelled.
func (c *Coordinator) Remove(incarnation uint64, d *wire.Departure) {
	// A task that left earlier has finished, or not, only now.
	for _, a := range c.state.Absences {
		if a.Incarnation != incarnation || a.MovedOn || d.Why() == topology.Expelled {
			continue
		}
		if why := a.Departure.Why(); why == topology.Left || why == topology.Interrupted {
			a.Departure = d
			c.store()
		}
	}
	for _, s := range c.seatsOf(incarnation) {
		c.remove(s, d, nil)
	}
}

// remove ends a seat. Its task is told out or, by default, the departure.
func (c *Coordinator) remove(s *seat, d *wire.Departure, out *wire.Cause) {
	if c.isAhead(s) {
		d = wire.NewDeparture(d.Id, topology.Expelled, committedAlone)
	}
	if out == nil {
		out = wire.NewCause(wire.Kind_KIND_EXPELLED, []string{d.Id}, "%v", d.Public())
	}
	if !s.member {
		c.dropWithCause(s, out)
		return
	}
	absence := &wire.Absence{Seat: s.Number, Incarnation: s.Peer.Incarnation, Holder: s.Holder, Departure: d, Out: out}
	if c.state.Decision == nil {
		absence.Report = c.report(s)
	}
	c.expelled = c.expelled || d.Why() == topology.Expelled
	c.state.Absences = append(c.state.Absences, absence)
	c.store()
	c.revoke()
	c.dropWithCause(s, out)
	c.emit(Event{Departure: d})
}

// dropWithCause forgets a seat, and tells its task why.
func (c *Coordinator) dropWithCause(s *seat, out *wire.Cause) {
	c.drop(s)
	c.cancelDelivery(s)
	c.remember(s.Number, out)
	c.answer(s.Peer.Incarnation, s.Number, out)
}

func (c *Coordinator) remember(seat uint64, out *wire.Cause) {
	c.former[seat], c.formerOrder = out, append(c.formerOrder, seat)
	if len(c.formerOrder) > maxFormer {
		delete(c.former, c.formerOrder[0])
		c.formerOrder = c.formerOrder[1:]
	}
}

// Tick lets TickInterval pass.
func (c *Coordinator) Tick() {
	c.now += TickInterval
	if c.isShort {
		c.waited += TickInterval
	}
	c.tickCut()
	c.tickSpreads()
	c.compareWaits()
	c.expelOverdue()
}

// Ready moves the group on as far as the events so far allow, and returns what
// follows from them. It walks the members only when it has news for them all.
func (c *Coordinator) Ready() Ready {
	c.decide()
	c.finalize()
	c.reviewStandbys()
	c.regroup()
	c.forgetValue()
	for len(c.stale) > 0 { // sending to one can make others stale
		s := c.stale[0]
		c.stale = c.stale[1:]
		if s.member && s.connected {
			c.sendPosition(s)
		}
		s.stale = false
	}
	for _, sp := range c.spreads {
		if sp != nil {
			c.assignSources(sp)
		}
	}
	ready := c.ready
	c.ready = Ready{}
	return ready
}

// header returns the small part of a member's directive.
func (c *Coordinator) header(s *seat) *wire.Directive {
	return &wire.Directive{Group: c.state.Name, Seat: s.Number, Number: c.state.Version.Number, Revoked: c.revoked, KeepLinks: c.mayKeepLinks()}
}

// contentFor returns the rest, and who else needs the same.
func (c *Coordinator) contentFor(s *seat) (audience, *wire.Directive) {
	d := &wire.Directive{Number: c.state.Version.Number, Arrivals: c.state.Arrivals, Decision: c.state.Decision}
	switch {
	case c.current(s):
		if c.revoked && d.Decision == nil {
			d.Arrivals = nil // they can wait for the decision, and must not hold up the report
		}
		return needsNews, d
	case c.amendment != nil && s.status.Version == d.Number-1:
		d.Amendment = c.amendment
		return needsAmendment, d
	}
	d.Version = c.state.Version
	return needsVersion, d
}

func (c *Coordinator) send(s *seat, d *wire.Directive) {
	c.ready.Send = append(c.ready.Send, Envelope{s.Peer.Incarnation, d})
}

func (c *Coordinator) answer(incarnation, seat uint64, out *wire.Cause) {
	c.ready.Send = append(c.ready.Send, Envelope{incarnation, &wire.Directive{Group: c.state.Name, Seat: seat, Out: out}})
}

func (c *Coordinator) announce() {
	for _, s := range c.members {
		c.markStale(s)
	}
}

// markStale has the next Ready send a member the coordinator's position.
func (c *Coordinator) markStale(s *seat) {
	if !s.stale {
		s.stale, c.stale = true, append(c.stale, s)
	}
}

func (c *Coordinator) store()       { c.ready.Store = c.state }
func (c *Coordinator) emit(e Event) { c.ready.Events = append(c.ready.Events, e) }
