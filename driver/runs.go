package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/transport/control"
	"github.com/copse/copse/topology"
)

// A run is an incarnation that has said hello, until its process is gone.
type run struct {
	*wire.Run
	start *start // nil unless a launcher announced it
	// asked holds the groups that it has asked to join.
	asked map[string]bool
	// left holds those that it has left with Leave. between says that it has joined none since.
	left      map[string]bool
	between   bool
	connected bool
	probing   bool
	// completed: it has told a group that its work is done, so a death can no longer undo that.
	completed bool
	// parting: it waits for a farewell. parted: it has been sent one.
	parting, parted bool
	// silent: it was expelled for silence, and has not been heard since.
	silent bool
	// unwitnessed: it is missed with nobody to confirm that, which has been logged.
	unwitnessed bool
	// awaited: its silence is confirmed but within its limit, which has been logged.
	awaited bool
	inquiry *inquiry
	peer    *wire.Peer
	// ousted is set from an expulsion for another reason than silence, until it asks to join again.
	ousted *ousting
	// outlived: a group has gone on without it, and it has not asked to join again.
	outlived bool

	heard time.Duration
	// reports holds its last few. unrecorded says that the history lacks the latest.
	reports    []*wire.Progress
	unrecorded bool
	// stacks is kept only while it has readers.
	stacks       *wire.Stacks
	stackReaders int
}

func newRun(r *wire.Run) *run { return &run{Run: r, asked: map[string]bool{}, left: map[string]bool{}} }

// A start is a process that a launcher has announced.
type start struct {
	record.Process
	runs   []*run
	exited bool
}

// seatPeer returns the run as other members need to know it.
func (r *run) seatPeer() *wire.Peer {
	if r.peer == nil {
		r.peer = proto.CloneOf(r.Peer)
		r.peer.GossipAddress, r.peer.Record, r.peer.Job, r.peer.GraceMs = "", 0, 0, 0
	}
	return r.peer
}

// announce notes that a launcher is about to start a task.
func (j *job) announce(p record.Process) {
	j.starts[p.ID] = append(j.starts[p.ID], &start{Process: p})
	j.claimNumber(p.ID)
	delete(j.due, p.ID)
	j.hearNote(p.Event(history.Started, ""))
}

// kill notes that a launcher is about to kill the id's oldest process.
func (j *job) kill(id, reason string) {
	if starts := j.starts[id]; len(starts) > 0 {
		j.hearNote(starts[0].Event(history.Killed, reason))
	}
}

// restart notes that another process will follow the one that last exited.
func (j *job) restart(id string, backoff time.Duration) {
	if p, ok := j.exited[id]; ok {
		j.due[id] = true
		j.hearNote(p.Restart(backoff))
	}
}

// exit notes the end of the id's oldest process.
func (j *job) exit(id string, err error) {
	s := &start{}
	if starts := j.starts[id]; len(starts) > 0 {
		s, j.starts[id] = starts[0], starts[1:]
	} else {
		s.runs = j.runsOf(id) // the launcher made the task's environment by itself
	}
	if len(j.starts[id]) == 0 {
		delete(j.starts, id)
	}
	s.exited = true

	death := &wire.Outcome{Departure: wire.NewDeparture(id, topology.Died, "it exited without calling Finish")}
	if _, stopped := errors.AsType[launch.StoppedError](err); stopped {
		death.Departure = wire.NewDeparture(id, topology.Interrupted, err.Error())
	} else if err != nil {
		death.Departure = wire.NewDeparture(id, topology.Died, err.Error())
	}
	for _, r := range s.runs {
		r.start = s
		j.conclude(r, death)
	}
	if s.Record == 0 && len(s.runs) > 0 {
		s.Process = s.runs[0].process()
	}
	if s.Record != 0 {
		j.exited[id] = s.Process
		j.hearNote(s.Exit(err))
	}
	switch {
	case len(s.runs) == 0 && err == nil:
		j.account(0, &wire.Outcome{Departure: wire.NewDeparture(id, topology.Finished, "")})
	case len(s.runs) == 0:
		j.account(0, death)
	case err != nil && !wasKilled(err):
		if last := s.runs[len(s.runs)-1]; last.Outcome.Departure.Why() == topology.Finished {
			// The process went on to fail, which counts for the job if not for its groups.
			j.endings[id] = nil
			j.account(last.Peer.Incarnation, death)
		}
	}
}

// wasKilled reports whether a process ended by a signal, and not with a status of its own.
func wasKilled(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	return exited && !exit.Exited() || errors.As(err, new(launch.ChaosError))
}

func (j *job) runsOf(id string) (runs []*run) {
	for _, r := range j.runs {
		if r.Peer.Id == id {
			runs = append(runs, r)
		}
	}
	return runs
}

// greet takes in the hello that opens a stream.
func (j *job) greet(peer *wire.Peer) *run {
	r := j.runs[peer.Incarnation]
	if r == nil {
		if peer.Record == j.claimed[peer.Id] {
			peer.Record = 0 // one process may connect twice, and each time is a run
		}
		j.claimed[peer.Id] = cmp.Or(peer.Record, j.claimed[peer.Id])
		r = newRun(&wire.Run{Peer: peer})
		if starts := j.starts[peer.Id]; len(starts) > 0 {
			r.start = starts[len(starts)-1]
			r.start.runs = append(r.start.runs, r)
		} else {
			j.guests[peer.Id] = true
		}
		j.runs[peer.Incarnation], j.effects.store.Runs[peer.Incarnation] = r, r.Run
		delete(j.unrestartable, peer.Id)
		j.claimNumber(peer.Id)
		j.recordGreeting(r)
	} else {
		j.leaveLine(r) // a new stream may come before the end of the old one is seen
	}
	r.connected, r.silent, r.heard = true, false, j.now
	j.send(peer.Incarnation, control.Topic{Kind: control.Greeting}, &wire.DriverMessage{Body: &wire.DriverMessage_Welcome{Welcome: &wire.Welcome{Job: j.state.Id}}})
	j.dismiss(r)
	return r
}

func (j *job) leaveLine(r *run) {
	r.connected, r.parting, r.parted = false, false, false
	for name := range r.asked {
		j.groups[name].Disconnect(r.Peer.Incarnation)
	}
}

// disconnect notes the end of a run's stream.
func (j *job) disconnect(r *run) {
	gone := r.parted || r.exited()
	if j.leaveLine(r); gone {
		j.bury(r)
	}
}

func (r *run) exited() bool { return r.start != nil && r.start.exited }

// bury forgets a run whose process is known to be gone.
func (j *job) bury(r *run) {
	j.conclude(r, &wire.Outcome{Departure: wire.NewDeparture(r.Peer.Id, topology.Died, "its process is gone")})
	delete(j.runs, r.Peer.Incarnation)
	j.effects.store.Runs[r.Peer.Incarnation] = nil
}

// conclude ends a run, unless it has ended.
func (j *job) conclude(r *run, outcome *wire.Outcome) {
	if r.Outcome != nil {
		return
	}
	if r.completed && outcome.Departure.Why() == topology.Died {
		outcome = &wire.Outcome{Departure: wire.NewDeparture(r.Peer.Id, topology.Finished, ""), Result: string(history.Completed)}
	}
	incarnation := r.Peer.Incarnation
	r.Outcome, j.effects.store.Runs[incarnation] = outcome, r.Run
	j.effects.forget = append(j.effects.forget, incarnation)
	if outcome.Permanent {
		j.unrestartable[r.Peer.Id] = true
	}
	j.noteDeparture(r, outcome.Departure)
	j.remove(r, outcome.Departure)
	j.recordOutcome(r)
	j.account(incarnation, outcome)
}

// remove takes a run out of all groups. They get the cause without its stack.
func (j *job) remove(r *run, d *wire.Departure) {
	for _, name := range j.names {
		j.groups[name].Remove(r.Peer.Incarnation, wire.NewDeparture(d.Id, d.Why(), text.FirstLine(d.Detail)))
	}
}

// account counts how a run ended towards the job's verdict.
func (j *job) account(incarnation uint64, outcome *wire.Outcome) {
	d := outcome.Departure
	// An expelled incarnation may end long after its successor has finished.
	if j.endings[d.Id].Why() != topology.Finished {
		j.endings[d.Id], j.effects.store.Endings[d.Id] = d, d
	}
	j.emit(TaskEnded, &wire.Event{Task: d.Id, Departure: d, Text: d.Public().String()})
	if d.Why() != topology.Finished {
		delete(j.guests, d.Id)
		switch r := j.runs[incarnation]; {
		case j.retired[d.Id]:
		case r == nil || !r.outlived:
			j.addFailure(incarnation, outcome)
		case d.Why() != topology.Interrupted: // the job has got over it, so it can be no later failure's cause
			j.log.Warn().Msg(describeFailure(&wire.Failure{Outcome: outcome}).Error())
		}
	}
}

// bidFarewells answers the outcomes that are about to be stored.
func (j *job) bidFarewells() {
	for incarnation, r := range j.runs {
		if !r.parting || slices.ContainsFunc(j.names, func(name string) bool { return j.groups[name].Detains(incarnation) }) {
			continue
		}
		farewell := &wire.Farewell{}
		for _, name := range j.names {
			if j.groups[name].Retired() {
				farewell.Retired = append(farewell.Retired, name)
			}
		}
		for name, state := range j.archive {
			if state.Entry.GetCheckpoint() {
				farewell.Retired = append(farewell.Retired, name)
			}
		}
		r.parting, r.parted = false, true
		message := &wire.DriverMessage{Body: &wire.DriverMessage_Farewell{Farewell: farewell}}
		j.effects.farewells = append(j.effects.farewells, letter{incarnation, control.Topic{Kind: control.Parting}, message})
	}
}

// reserve returns task ids that nobody has had.
func (j *job) reserve(count int) (ids []string) {
	for range count {
		id := fmt.Sprintf("task-%04d", j.state.NextTask)
		j.claimNumber(id)
		ids = append(ids, id)
	}
	return ids
}

// claimNumber keeps reserve from giving out an id that is in use.
func (j *job) claimNumber(id string) {
	digits, numbered := strings.CutPrefix(id, "task-")
	if n, err := strconv.ParseUint(digits, 10, 30); numbered && err == nil && uint32(n) >= j.state.NextTask {
		j.state.NextTask, j.effects.store.Job = uint32(n)+1, j.state
	}
}
