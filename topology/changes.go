package topology

// Changes says who came to a group and who went. A task that was restarted is
// in both lists.
type Changes struct {
	// Joined holds the newcomers' ids.
	Joined []string
	// Left holds the members that are gone.
	Left []Departure
}

// Exist reports whether anyone came or went.
func (c Changes) Exist() bool { return len(c.Joined)+len(c.Left) > 0 }

// A Departure says that a member is gone, and why.
type Departure struct {
	// ID is the task's id.
	ID string
	// Reason is the kind of departure.
	Reason Reason
	// Detail is the cause in words, such as "signal: killed". It may be empty.
	Detail string
}

// String gives the departure as a clause: "task-0002 died (signal: killed)".
func (d Departure) String() string {
	if d.Detail == "" {
		return d.ID + " " + d.Reason.String()
	}
	return d.ID + " " + d.Reason.String() + " (" + d.Detail + ")"
}

// A Reason is a way to go from a group.
type Reason int

// The reasons for a departure.
const (
	// Finished: the task's function returned nil.
	Finished Reason = iota + 1
	// Left: the task called Leave.
	Left
	// Interrupted: the task's context was cancelled, as by SIGTERM.
	Interrupted
	// Failed: the task's function returned an error.
	Failed
	// Died: the task's process ended without a word.
	Died
	// Expelled: the task fell silent, or the others could not reach it.
	Expelled
)

// String gives the reason as a verb that follows a task's id.
func (r Reason) String() string {
	switch r {
	case Finished:
		return "finished"
	case Left:
		return "left"
	case Interrupted:
		return "was interrupted"
	case Failed:
		return "failed"
	case Died:
		return "died"
	case Expelled:
		return "was expelled"
	}
	return "is gone"
}
