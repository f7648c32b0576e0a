package driver

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/job/store"
	"github.com/copse/copse/internal/protocol/fault"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// An Event is something that happened in a job.
type Event struct {
	// Number counts the events in the job's history, from 1.
	Number uint64
	Time   time.Time
	Kind   EventKind
	// Text says what happened, in one line.
	Text string
	// Group and Task are set if the event concerns one.
	Group, Task string
	// Topology and Changes are set for VersionIssued.
	Topology *topology.Topology
	Changes  topology.Changes
	// Departure is set for MemberLeft and TaskEnded.
	Departure topology.Departure
	// Err is the cause, for VersionCut and GroupEnded. It matches package
	// groupcomm's errors: a group that ends well does so with ErrFinished. For
	// JobEnded it says why the job failed, if it did.
	Err error
}

// An EventKind says what happened.
type EventKind string

// The kinds of event.
const (
	DriverStarted EventKind = job.DriverStarted
	TaskConnected EventKind = job.TaskConnected
	TaskEnded     EventKind = job.TaskEnded
	VersionIssued EventKind = job.VersionIssued
	MemberLeft    EventKind = job.MemberLeft
	VersionCut    EventKind = job.VersionCut
	GroupEnded    EventKind = job.GroupEnded
	JobScaled     EventKind = job.JobScaled
	JobEnded      EventKind = job.JobEnded
)

func publicEvent(e *wire.Event) Event {
	p := Event{Number: e.Number, Time: e.Time.AsTime(), Kind: EventKind(e.Kind), Text: e.Text, Group: e.Group, Task: e.Task}
	if t := e.Topology; t != nil {
		p.Changes = t.Changes.Public()
		p.Topology = &topology.Topology{Group: t.Group, Version: t.Version, Leader: t.Leader, Shape: topology.Shape{Flat: t.Flat, FanOut: int(t.FanOut)}}
		for _, m := range t.Members {
			p.Topology.Members = append(p.Topology.Members, topology.Member{ID: m.Id, Incarnation: m.Incarnation, Host: m.Host})
		}
	}
	if e.Departure != nil {
		p.Departure = e.Departure.Public()
	}
	if e.Cause != nil {
		p.Err = fault.New(e.Group, e.Cause)
	}
	return p
}

// Watch yields the job's events in order, starting with number from; 0 means the
// oldest of this execution that is still kept. It reads them from the history, so
// a slow caller costs the job nothing. It ends when the job does, or the driver is
// closed. It ends with an error if ctx does, or if events that are due were pruned.
func (d *Driver) Watch(ctx context.Context, from uint64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		err := d.sendEvents(ctx, from, func(e *wire.Event) error {
			if !yield(publicEvent(e), nil) {
				return errWatchEnded
			}
			return nil
		})
		if err != nil && !errors.Is(err, errWatchEnded) && !errors.Is(err, errClosed) {
			yield(Event{}, err)
		}
	}
}

var errWatchEnded = errors.New("the caller wants no more events")

// sendEvents returns nil only after the job's end.
func (d *Driver) sendEvents(ctx context.Context, next uint64, send func(*wire.Event) error) error {
	defer d.count(&d.watchers)()
	for {
		var due, ended bool
		err := d.await(ctx, func() bool {
			due, ended = d.lastEvent >= max(next, 1), d.done
			return due || ended || d.closing
		})
		var page []*wire.Event
		switch {
		case err != nil:
		case due:
			page, next, err = d.eventPage(next)
		case ended:
			return nil
		default:
			err = errClosed
		}
		if err != nil {
			return cmp.Or(context.Cause(d.life), err)
		}
		for _, e := range page {
			if err := send(e); err != nil {
				return err
			}
		}
	}
}

// eventPage returns some stored events, and the number that follows them.
func (d *Driver) eventPage(from uint64) (page []*wire.Event, next uint64, err error) {
	next = from
	if from == 0 {
		next = d.execution.FirstEvent
	}
	page, err = d.store.Events(next)
	if pruned, ok := errors.AsType[*store.PrunedError](err); ok && from == 0 {
		next, err = pruned.To+1, nil
	}
	return page, next + uint64(len(page)), err
}

// watcherWait is how long Close waits for watchers to get the last events.
const watcherWait = 500 * time.Millisecond
