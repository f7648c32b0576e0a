// Package history describes what a driver records of a job: every version of every
// group, and every run of a task. A task reads that with Task.History, and a driver
// program with Driver.History.
//
// Times are those of the driver's clock when it learned of an event, in whole
// milliseconds.
package history

import (
	"iter"
	"time"
)

// A Query selects runs and topologies. The zero Query selects all of them.
type Query struct {
	// Task keeps only the runs of one task id, and the topologies that it was in,
	// or had just gone from.
	Task string
	// Since and Until, unless zero, bound the time of a run's last event and that of
	// a topology. Both are inclusive, and Since must not be after Until.
	Since, Until time.Time
	// Ended keeps only the runs that are known to have ended.
	Ended bool
	// LastContribution keeps only Task's newest run that has a [Contribution], and
	// no topologies. It needs Task.
	LastContribution bool
	// Limit, unless zero, keeps only so many of the newest runs, and of topologies.
	Limit int
}

// An Answer holds what a Query selects, newest first. Each use of an iterator reads
// the history afresh, a little at a time, and ends after an error.
type Answer struct {
	// CompleteSince is the earliest time from which nothing is missing: that of the
	// history's creation, or the edge of what has been pruned. If pruning goes on
	// while an iterator reads, the iterator moves it.
	CompleteSince time.Time
	Runs          iter.Seq2[Run, error]
	Topologies    iter.Seq2[Topology, error]
}

// A Run is the record of one start of a task.
type Run struct {
	Job string `json:"job"`
	// Execution counts the times that a job of this name was started, from 1.
	Execution int    `json:"execution"`
	Task      string `json:"task"`
	// Incarnation is that in the run's topologies. It is zero if the process ended
	// before it reached the driver, and then Host is empty too.
	Incarnation uint64 `json:"incarnation,string"`
	Host        string `json:"host"`
	// Events has at least one, oldest first.
	Events  []Event `json:"events"`
	Outcome Outcome `json:"outcome"`
	// Error is the first thing that went wrong, with the stack if that was a panic.
	Error string `json:"error"`
	// Inputs is sorted by name.
	Inputs []Input `json:"inputs"`
	// BytesSent and BytesReceived count the values in calls, without framing.
	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`
	// CollectiveTime is how long calls took to exchange values, to wait for others and
	// to recover from failures. The wait to join a group does not count.
	CollectiveTime time.Duration `json:"collective_time_ns"`
	// Backoff is how long its launcher paused before it started the task again.
	Backoff time.Duration `json:"backoff_ns"`
	// Contributions is sorted by group.
	Contributions []Contribution `json:"contributions"`
}

// An Outcome is how a run ended.
type Outcome string

// The outcomes that a task reports, each of which has an exit status of its own.
const (
	// Completed: the work returned nil, and had not been told to stop.
	Completed Outcome = "completed"
	// NotStarted: the task's condition was not met, so the work never ran.
	NotStarted Outcome = "not started"
	// Interrupted: the work was told to stop, whatever it then returned.
	Interrupted Outcome = "interrupted"
	// InvalidArgument: an input is missing, or a setting is wrong.
	InvalidArgument Outcome = "invalid argument"
	// IOError: a file that is no input, the network or the driver failed the work.
	IOError Outcome = "I/O error"
	// DataSourceError: an input could not be read.
	DataSourceError Outcome = "data source error"
	// GroupFailure: the work returned an error of one of its groups that was not this
	// task's doing, such as another member's abort or too few tasks.
	GroupFailure Outcome = "group failure"
	// ComputationError: any other error, or a panic.
	ComputationError Outcome = "computation error"
)

// The outcomes of runs that have reported none.
const (
	// Running: it has not ended.
	Running Outcome = "running"
	// Died: its process ended without a report, as when it is killed.
	Died Outcome = "died"
	// Unknown: its driver stopped first.
	Unknown Outcome = "unknown"
)

// An Event is something that happened to a run.
type Event struct {
	Time   time.Time `json:"time"`
	Kind   EventKind `json:"kind"`
	Detail string    `json:"detail,omitempty"`
}

// An EventKind says what happened to a run.
type EventKind string

// The kinds of Event, in their usual order.
const (
	Started    EventKind = "started"      // by a launcher
	Connected  EventKind = "connected"    // to the driver
	Began      EventKind = "began"        // its work
	Joined     EventKind = "joined"       // a group
	Left       EventKind = "left"         // a group
	Heard      EventKind = "last heard"   // while it has not ended
	Expelled   EventKind = "expelled"     // from all its groups
	ToldToStop EventKind = "told to stop" // by a signal, its condition or an admin
	Overstayed EventKind = "overstayed"   // its grace period
	Killed     EventKind = "killed"       // by its launcher
	Ended      EventKind = "ended"        // with its outcome
	Exited     EventKind = "exited"       // as its launcher saw
	Restarting EventKind = "restarting"   // after its Backoff
)

// An Input counts what a run has read from one input.
type Input struct {
	Name     string `json:"name"`
	Examples uint64 `json:"examples"`
	Bytes    uint64 `json:"bytes"`
}

// A Contribution is the last committed step in a group that had a run's part in it.
// The steps that Join and UpdateTopology make do not count.
type Contribution struct {
	Group   string `json:"group"`
	Version uint64 `json:"version"`
	// Step is its number within the version.
	Step uint64    `json:"step"`
	Time time.Time `json:"time"`
	// Steps counts those of the run in all versions, as of its last report.
	Steps uint64 `json:"steps"`
}

// A Topology is the record of one version of a group.
type Topology struct {
	// Execution is as in a Run. Each has versions from 1.
	Execution int       `json:"execution"`
	Group     string    `json:"group"`
	Version   uint64    `json:"version"`
	Time      time.Time `json:"time"`
	Leader    string    `json:"leader"`
	// Members lists the members by rank.
	Members []Member    `json:"members"`
	Joined  []string    `json:"joined"`
	Left    []Departure `json:"left"`
	// Cause says why the version before ended. It is empty for the first.
	Cause string `json:"cause"`
}

// A Member is a task in a Topology.
type Member struct {
	ID          string `json:"id"`
	Incarnation uint64 `json:"incarnation,string"`
	Host        string `json:"host"`
	// Parent is a rank in the tree whose root is the leader, and -1 for the leader.
	Parent int `json:"parent"`
}

// A Departure says why a member of the version before is not in a Topology.
type Departure struct {
	ID string `json:"id"`
	// Reason is a topology.Reason in words, such as "died".
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}
