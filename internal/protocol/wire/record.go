package wire

import (
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/text"
)

// NewRunEvent returns an event without its time, which is the driver's to give.
func NewRunEvent(kind history.EventKind, detail string) *RunEvent {
	return &RunEvent{Kind: string(kind), Detail: text.Safe(detail)}
}

// A Process is one start of a task, as its launcher sees it. Its methods return
// changes to the run's record.
type Process struct {
	ID     string
	Record uint64
}

// NewProcess returns one with a record of its own.
func NewProcess(id string) Process { return Process{id, max(rand.Uint64(), 1)} }

// Event tells of an event.
func (p Process) Event(kind history.EventKind, detail string) *RunRecord {
	return &RunRecord{Number: p.Record, Task: p.ID, Events: []*RunEvent{NewRunEvent(kind, detail)}}
}

// Exit tells of its end. The outcome counts only if the task has reported none.
func (p Process) Exit(err error) *RunRecord {
	if err == nil {
		change := p.Event(history.Exited, "exit status 0")
		change.Outcome = string(history.Completed)
		return change
	}
	change := p.Event(history.Exited, err.Error())
	change.Outcome, change.Error = string(history.Died), text.Safe(err.Error())
	return change
}

// Restart tells that another process will follow it.
func (p Process) Restart(backoff time.Duration) *RunRecord {
	when := "at once"
	if backoff > 0 {
		when = "in " + backoff.String()
	}
	change := p.Event(history.Restarting, when)
	change.Backoff = durationpb.New(backoff)
	return change
}

// Public returns the record as users see it.
func (r *RunRecord) Public() history.Run {
	u := r.Usage
	return history.Run{
		Job: r.Job, Execution: int(r.Execution), Task: r.Task, Incarnation: r.Incarnation, Host: r.Host,
		Outcome: history.Outcome(r.Outcome), Error: r.Error, Backoff: r.Backoff.AsDuration(),
		BytesSent: u.GetBytesSent(), BytesReceived: u.GetBytesReceived(), CollectiveTime: u.GetCollectiveTime().AsDuration(),
		Events: convert(r.Events, func(e *RunEvent) history.Event {
			return history.Event{Time: e.Time.AsTime(), Kind: history.EventKind(e.Kind), Detail: e.Detail}
		}),
		Inputs: convert(u.GetInputs(), func(i *InputUsage) history.Input {
			return history.Input{Name: i.Name, Examples: i.Examples, Bytes: i.Bytes}
		}),
		Contributions: convert(u.GetContributions(), func(c *Contribution) history.Contribution {
			return history.Contribution{Group: c.Group, Version: c.Version, Step: c.Step, Time: c.Time.AsTime(), Steps: c.Steps}
		}),
	}
}

// Public returns the record as users see it.
func (t *TopologyRecord) Public() history.Topology {
	return history.Topology{
		Execution: int(t.Execution), Group: t.Group, Version: t.Version, Time: t.Time.AsTime(), Leader: t.Leader, Cause: t.Cause,
		Members: convert(t.Members, func(m *MemberRecord) history.Member {
			return history.Member{ID: m.Id, Incarnation: m.Incarnation, Host: m.Host, Parent: int(m.Parent)}
		}),
		Joined: append([]string{}, t.Changes.GetJoined()...),
		Left: convert(t.Changes.GetLeft(), func(d *Departure) history.Departure {
			return history.Departure{ID: d.Id, Reason: d.Why().String(), Detail: d.Detail}
		}),
	}
}

// convert never returns nil, so that JSON has a list where a list is due.
func convert[A, B any](items []A, f func(A) B) []B {
	converted := make([]B, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}
