package commit

import (
	"slices"
	"time"

	"github.com/copse/copse/internal/wire"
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
	state *wire.GroupState

	seats   map[uint64]*seat
	members []*seat // the version's survivors, by rank
	waiters []*seat // in order of arrival
	outlook Outlook

	cut
	shortage
	// former holds the answers for seats that are no more, so that a status
	// still on its way does not pass for a new task's.
	former      map[uint64]*wire.Cause
	formerOrder []uint64
	// breaks holds when each pair's link last broke.
	breaks map[[2]string]time.Duration

	now   time.Duration
	ready Ready
}

// A seat is a member or a task that waits to be one.
type seat struct {
	*wire.Seat
	// status is the latest; it is nil after a restart until the task is heard.
	status    *wire.Status
	member    bool
	connected bool
	// stale: the seat has yet to be sent the coordinator's current position.
	stale   bool
	overdue time.Duration
	since   time.Duration // when its status last changed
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
}

// NewCoordinator resumes from a stored state, which it owns from then on. A new
// group's has only a name and rules.
func NewCoordinator(state *wire.GroupState) *Coordinator {
	c := &Coordinator{
		state: state, seats: map[uint64]*seat{},
		former: map[uint64]*wire.Cause{}, breaks: map[[2]string]time.Duration{},
	}
	absent := map[uint64]bool{}
	for _, a := range state.Absences {
		absent[a.Seat] = true
		c.remember(a.Seat, a.Out)
	}
	for _, s := range state.Version.GetSeats() {
		if !absent[s.Number] {
			c.seats[s.Number] = &seat{Seat: s, member: true}
			c.members = append(c.members, c.seats[s.Number])
		}
	}
	c.revoked = len(state.Absences) > 0 || state.Decision != nil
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
		c.seats[s.Number], c.waiters = s, append(c.waiters, s)
	}
	if s.Peer.Incarnation != from.Incarnation {
		return
	}
	s.stale = s.stale || !s.connected
	s.status, s.connected, s.since = status, true, c.now
	if c.current(s) {
		c.takeReport(s)
	}
	if d := status.Departure; d != nil {
		c.remove(s, wire.NewDeparture(s.Peer.Id, d.Why(), d.Detail), nil)
	}
}

// refusal returns why an unknown seat may not wait to join, or nil.
func (c *Coordinator) refusal(from *wire.Peer, status *wire.Status) *wire.Cause {
	id, allowed := []string{from.Id}, c.state.Rules.Members
	switch {
	case c.former[status.Seat] != nil:
		return c.former[status.Seat]
	case status.Version > 0 || status.Departure != nil:
		return wire.NewCause(wire.Kind_KIND_EXPELLED, id, "%s is no longer a member", from.Id)
	case len(allowed) > 0 && !slices.Contains(allowed, from.Id):
		return wire.NewCause(wire.Kind_KIND_REFUSED, id, "%s is not among the declared members: %s", from.Id, list(allowed))
	case len(c.waiters) >= topology.MaxMembers:
		return wire.NewCause(wire.Kind_KIND_REFUSED, id, "%s cannot join: %d tasks wait already", from.Id, len(c.waiters))
	}
	return nil
}

// Disconnect notes that an incarnation's stream has ended.
func (c *Coordinator) Disconnect(incarnation uint64) {
	for _, s := range c.seatsOf(incarnation) {
		s.connected = false
	}
}

// Remove takes an incarnation out of the group: it has ended, or is expelled.
func (c *Coordinator) Remove(incarnation uint64, d *wire.Departure) {
	// A task that left earlier has finished, or not, only now.
	for _, a := range c.state.Absences {
		why := a.Departure.Why()
		if a.Incarnation == incarnation && (why == topology.Left || why == topology.Interrupted) && d.Why() != topology.Expelled {
			a.Departure = d
			c.store()
		}
	}
	for _, s := range c.seatsOf(incarnation) {
		c.remove(s, d, nil)
	}
}

func (c *Coordinator) seatsOf(incarnation uint64) (seats []*seat) {
	for _, among := range [][]*seat{c.members, c.waiters} {
		for _, s := range among {
			if s.Peer.Incarnation == incarnation {
				seats = append(seats, s)
			}
		}
	}
	return seats
}

// remove ends a seat. Its task is told out or, by default, the departure.
func (c *Coordinator) remove(s *seat, d *wire.Departure, out *wire.Cause) {
	if out == nil {
		out = wire.NewCause(wire.Kind_KIND_EXPELLED, []string{d.Id}, "%v", d.Public())
	}
	if !s.member {
		c.dismiss(s, out)
		return
	}
	c.members = slices.DeleteFunc(c.members, func(m *seat) bool { return m == s })
	absence := &wire.Absence{Seat: s.Number, Incarnation: s.Peer.Incarnation, Holder: s.Holder, Departure: d, Out: out}
	if c.state.Decision == nil {
		absence.Report = c.report(s)
	}
	c.state.Absences = append(c.state.Absences, absence)
	c.store()
	c.revoke()
	c.dismiss(s, out)
	c.emit(Event{Departure: d})
}

// dismiss forgets a seat that is not, or no longer, among the members.
func (c *Coordinator) dismiss(s *seat, out *wire.Cause) {
	c.waiters = slices.DeleteFunc(c.waiters, func(w *seat) bool { return w == s })
	delete(c.seats, s.Number)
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
	if c.lacking {
		c.waited += TickInterval
	}
	c.expelOverdue()
}

// Ready moves the group on as far as the events so far allow, and returns what
// follows from them.
func (c *Coordinator) Ready() Ready {
	c.decide()
	c.regroup()
	for _, s := range c.members {
		if s.stale && s.connected {
			s.stale = false
			c.ready.Send = append(c.ready.Send, Envelope{s.Peer.Incarnation, c.directive(s)})
		}
	}
	ready := c.ready
	c.ready = Ready{}
	return ready
}

func (c *Coordinator) directive(s *seat) *wire.Directive {
	d := &wire.Directive{
		Group: c.state.Name, Seat: s.Number, Number: c.state.Version.Number,
		Arrivals: c.state.Arrivals, Revoked: c.revoked, Decision: c.state.Decision,
	}
	if !c.current(s) {
		d.Version = c.state.Version
	}
	return d
}

// current reports whether a seat's status speaks of the current version.
func (c *Coordinator) current(s *seat) bool {
	return s.member && s.status.GetVersion() == c.state.Version.Number
}

func (c *Coordinator) answer(incarnation, seat uint64, out *wire.Cause) {
	c.ready.Send = append(c.ready.Send, Envelope{incarnation, &wire.Directive{Group: c.state.Name, Seat: seat, Out: out}})
}

func (c *Coordinator) announce() {
	for _, s := range c.members {
		s.stale = true
	}
}

func (c *Coordinator) store()       { c.ready.Store = c.state }
func (c *Coordinator) emit(e Event) { c.ready.Events = append(c.ready.Events, e) }
