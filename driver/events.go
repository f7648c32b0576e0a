package driver

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/copse/copse/internal/commit"
	"github.com/copse/copse/internal/fault"
	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

// An Event is something that happened in a job.
type Event struct {
	// Number counts a driver's events, from 1.
	Number uint64
	Time   time.Time
	Kind   EventKind
	// Group and Task are set if the event concerns one.
	Group, Task string
	// Topology and Changes are set for VersionIssued.
	Topology *topology.Topology
	Changes  topology.Changes
	// Departure is set for MemberLeft and TaskEnded.
	Departure topology.Departure
	// Err is the cause, for VersionCut and GroupEnded. It matches package
	// groupcomm's errors: a group that ends well does so with ErrFinished.
	Err error
}

// An EventKind says what happened.
type EventKind string

// The kinds of event.
const (
	TaskConnected EventKind = "task connected"
	TaskEnded     EventKind = "task ended"
	VersionIssued EventKind = "version issued"
	MemberLeft    EventKind = "member left"
	VersionCut    EventKind = "version cut"
	GroupEnded    EventKind = "group ended"
)

// keptEvents is how many of the latest events a driver keeps, at least.
const keptEvents = 4096

// An event is an Event as it is kept: one field is set, besides group and time.
type event struct {
	commit.Event
	connected string
	ended     *wire.Departure
	group     string
	time      time.Time
}

func (e event) public(number uint64) Event {
	p := Event{Number: number, Time: e.time, Group: e.group}
	switch {
	case e.Version != nil:
		p.Kind, p.Topology, p.Changes = VersionIssued, e.Version.Public(e.group), e.Version.Changes.Public()
	case e.Departure != nil:
		p.Kind, p.Task, p.Departure = MemberLeft, e.Departure.Id, e.Departure.Public()
	case e.Decision != nil:
		p.Kind, p.Err = VersionCut, fault.New(e.group, e.Decision.Cause)
	case e.Ending != nil:
		p.Kind, p.Err = GroupEnded, fault.New(e.group, e.Ending)
	case e.ended != nil:
		p.Kind, p.Task, p.Departure = TaskEnded, e.ended.Id, e.ended.Public()
	default:
		p.Kind, p.Task = TaskConnected, e.connected
	}
	return p
}

// A journal holds the latest events. Entries never change, so readers may keep
// a slice of them.
type journal struct {
	dropped uint64
	events  []event
}

func (j *journal) add(e event) {
	if len(j.events) == 2*keptEvents {
		j.dropped += keptEvents
		j.events = append([]event(nil), j.events[keptEvents:]...)
	}
	if e.Decision != nil {
		e.Decision = &wire.Decision{Cause: e.Decision.Cause} // the rest holds users' data
	}
	e.time = time.Now()
	j.events = append(j.events, e)
}

// Watch yields the job's events in order, starting with number from; 0 means the
// oldest that the driver still has. It ends when the job does, or the driver is
// closed. It ends with an error if ctx does, or if the caller falls more than
// 4,096 events behind.
func (d *Driver) Watch(ctx context.Context, from uint64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		next := from
		for {
			var seen journal
			err := d.await(ctx, func() bool {
				if seen = d.journal; next == 0 {
					next = seen.dropped + 1
				}
				return next <= seen.dropped+uint64(len(seen.events)) || d.job.done()
			})
			if err == nil && next <= seen.dropped {
				err = fmt.Errorf("events %d to %d are no longer kept", next, seen.dropped)
			}
			if err != nil && !errors.Is(err, errClosed) {
				yield(Event{}, err)
			}
			if err != nil || next > seen.dropped+uint64(len(seen.events)) {
				return
			}
			for _, e := range seen.events[next-seen.dropped-1:] {
				if !yield(e.public(next), nil) {
					return
				}
				next++
			}
		}
	}
}
