package commit

import (
	"slices"
	"time"

	"github.com/copse/copse/internal/protocol/wire"
)

// A seat is a member or a task that waits to be one.
type seat struct {
	*wire.Seat
	// Only the roster changes these three, since it counts by them. The status
	// is the latest; it is nil after a restart until the task is heard.
	status    *wire.Status
	member    bool
	connected bool

	stale bool // it is in Coordinator.stale
	// delivery is set while its directive has a blob.
	delivery *delivery
	// fetchTimedOut lasts until the member has entered a version, which shows that its links work.
	fetchTimedOut bool
	overdue       time.Duration
	since         time.Duration // when its status last changed
}

// A roster holds a group's seats, and running counts of them. A cut has a status
// from every member, so counting afresh after each would take quadratic time.
type roster struct {
	version       uint64
	seats         map[uint64]*seat
	byIncarnation map[uint64][]*seat
	members       []*seat // the version's survivors, by rank
	waiters       []*seat // in order of arrival

	// reports and asking count the members that have reported on the version,
	// and those that want the next.
	reports, asking int
	// waiting counts those that wait for a provisional decision to become final.
	waiting int
	// available counts the members and the connected waiters under each id.
	available map[string]int
	// waitersChanged is set here, and cleared by whoever acts on it.
	waitersChanged bool
}

func newRoster(version uint64) roster {
	return roster{version: version, seats: map[uint64]*seat{}, byIncarnation: map[uint64][]*seat{}, available: map[string]int{}}
}

func (r *roster) add(s *seat) {
	r.seats[s.Number] = s
	r.byIncarnation[s.Peer.Incarnation] = append(r.byIncarnation[s.Peer.Incarnation], s)
	if s.member {
		r.members = append(r.members, s)
	} else {
		r.waiters = append(r.waiters, s)
	}
	r.count(s, +1)
}

func (r *roster) update(s *seat, status *wire.Status, connected bool) {
	r.count(s, -1)
	s.status, s.connected = status, connected
	r.count(s, +1)
}

func (r *roster) drop(s *seat) {
	r.count(s, -1)
	if s.member {
		r.members = without(r.members, s)
	} else {
		r.waiters = without(r.waiters, s)
	}
	s.member = false
	delete(r.seats, s.Number)
	incarnation := s.Peer.Incarnation
	r.byIncarnation[incarnation] = without(r.byIncarnation[incarnation], s)
	if len(r.byIncarnation[incarnation]) == 0 {
		delete(r.byIncarnation, incarnation)
	}
}

func without(seats []*seat, s *seat) []*seat {
	i := slices.Index(seats, s)
	return slices.Delete(seats, i, i+1)
}

// begin starts a version. Its members include all those of the last.
func (r *roster) begin(version uint64, members []*seat) {
	for _, s := range members {
		r.count(s, -1)
	}
	r.version, r.members = version, members
	for _, s := range members {
		s.member, s.overdue = true, 0
		r.count(s, +1)
	}
	r.waiters = slices.DeleteFunc(r.waiters, func(w *seat) bool { return w.member })
	r.waitersChanged = true
}

func (r *roster) count(s *seat, delta int) {
	if r.report(s) != nil {
		r.reports += delta
	}
	if r.wantsNext(s) {
		r.asking += delta
	}
	if r.current(s) && s.status.Reaction == wire.Reaction_REACTION_WAITING {
		r.waiting += delta
	}
	if id := s.Peer.Id; s.member || s.connected {
		r.available[id] += delta
		if r.available[id] == 0 {
			delete(r.available, id)
		}
	}
	r.waitersChanged = r.waitersChanged || !s.member
}

// seatsOf returns a copy, so that the caller may drop them as it goes.
func (r *roster) seatsOf(incarnation uint64) []*seat {
	return slices.Clone(r.byIncarnation[incarnation])
}

// current reports whether a seat's status speaks of the current version.
func (r *roster) current(s *seat) bool { return s.member && s.status.GetVersion() == r.version }

// report returns a member's report on the current version, or nil.
func (r *roster) report(s *seat) *wire.Report {
	if !r.current(s) {
		return nil
	}
	return s.status.Report
}

func (r *roster) wantsNext(s *seat) bool { return r.current(s) && s.status.WantsNext }
