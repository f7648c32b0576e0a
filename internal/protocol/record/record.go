// Package record converts between the types of package history and the messages that
// carry them: it writes changes to the records of runs, and reads answers to queries.
package record

import (
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
)

// NewEvent returns an event without its time, which is the driver's to give.
func NewEvent(kind history.EventKind, detail string) *wire.RunEvent {
	return &wire.RunEvent{Kind: string(kind), Detail: text.Safe(detail)}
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
func (p Process) Event(kind history.EventKind, detail string) *wire.RunRecord {
	return &wire.RunRecord{Number: p.Record, Task: p.ID, Events: []*wire.RunEvent{NewEvent(kind, detail)}}
}

// Exit tells of its end. The outcome counts only if the task has reported none.
func (p Process) Exit(err error) *wire.RunRecord {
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
func (p Process) Restart(backoff time.Duration) *wire.RunRecord {
	when := "at once"
	if backoff > 0 {
		when = "in " + backoff.String()
	}
	change := p.Event(history.Restarting, when)
	change.Backoff = durationpb.New(backoff)
	return change
}
