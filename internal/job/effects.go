package job

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/copse/copse/internal/protocol/wire"
)

// Effects are what a driver must do after a batch of events.
type Effects struct {
	// State is what has changed. A driver that can be resumed must store it before it
	// sends anything. It points into the Job, and is valid until the next event.
	State   State
	History Additions
	Send    []Message
	// Acks acknowledge tasks' outcomes. Every driver must store History before it sends them.
	Acks []Message
	// Watch lists the runs that gossip should watch from now on, and Ended the incarnations that have ended.
	Watch []*wire.Peer
	Ended []uint64
	Probe []Probe
	// Done says that the job has its verdict, as of these effects.
	Done bool
}

// A Message is for the task that has an incarnation.
type Message struct {
	To   uint64
	Body *wire.DriverMessage
}

// A Probe asks the driver to dial a run that has no stream, and to give each result to [Job.Probed].
type Probe struct {
	*wire.Peer
	// Launched says that the driver's own launcher started the run, and so will report its exit.
	Launched bool
}

// State is what a driver needs to take its job back. In Effects it holds only
// the entries that have changed.
type State struct {
	Job    *wire.JobState
	Groups map[string]*wire.GroupState
	// Runs has nil for a run that is to be deleted.
	Runs map[uint64]*wire.Run
	// Endings holds how each task id last ended.
	Endings map[string]*wire.Departure
}

// NewState returns a state with nothing in it.
func NewState() State {
	return State{Groups: map[string]*wire.GroupState{}, Runs: map[uint64]*wire.Run{}, Endings: map[string]*wire.Departure{}}
}

// Empty reports whether there is nothing in it.
func (s State) Empty() bool { return s.Job == nil && len(s.Groups)+len(s.Runs)+len(s.Endings) == 0 }

// Additions are what is new in a history.
type Additions struct {
	// Runs holds changes to records.
	Runs   []*wire.RunRecord
	Events []*wire.Event
	// Gap, unless zero, says that additions from before this time were lost.
	Gap time.Time
}

// Empty reports whether there are none.
func (a *Additions) Empty() bool { return len(a.Runs)+len(a.Events) == 0 }

// Stamp says when, and in which job, the additions happened.
func (a *Additions) Stamp(job *wire.JobState, now time.Time) {
	at, execution := timestamppb.New(now.Truncate(time.Millisecond)), job.Execution.GetNumber()
	for _, r := range a.Runs {
		r.Job, r.Execution = job.Name, execution
		for _, e := range r.Events {
			e.Time = at
		}
		for _, c := range r.Usage.GetContributions() {
			c.Time = at
		}
	}
	for _, e := range a.Events {
		e.Time, e.Execution = at, execution
		if e.Topology != nil {
			e.Topology.Time, e.Topology.Execution = at, execution
		}
	}
}
