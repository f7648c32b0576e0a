package launch

import (
	"context"
	"errors"
	"os/exec"

	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
)

// Driver is what the launcher needs of a job's driver. Its methods are called
// from several goroutines.
type Driver interface {
	// Report tells the driver what the launcher has done or seen.
	Report(job.LauncherEvent)
	// Env returns the KEY=VALUE entries that make a process a task of the job.
	Env(record.Process) []string
	// Poll returns where the job stands, and the tasks to add and to stop for good since
	// the last call. It is called often, and does not wait for the network.
	Poll() (s Standing, start, stop []string)
	// Lists returns the standing with its lists of tasks, or nil if the driver is out of
	// reach. Unless they are to be fresh, it does not wait for the network.
	Lists(fresh bool) *wire.Standing
	// Wait returns the job's outcome, with the first cause of a failure. It is
	// called after NoMoreTasks and the last exit have been reported.
	Wait(context.Context) error
}

// A Handle carries a Driver. The public driver embeds one, so that Local can get at
// methods which are no part of the public API.
type Handle struct{ driver Driver }

// NewHandle returns a handle for d.
func NewHandle(d Driver) Handle { return Handle{d} }

func (h Handle) launchDriver() Driver { return h.driver }

// Local returns a *driver.Driver as a launcher in the same process sees it.
func Local(d interface{ launchDriver() Driver }) Driver { return d.launchDriver() }

// A Standing is what a launcher needs to know of its job.
type Standing struct {
	// Over reports whether the job's groups have all ended, so that a restart
	// would be pointless.
	Over bool
	// Failure is the job's first cause of failure, once it is certain to fail.
	Failure error
	// Guests counts the tasks that were started elsewhere and have not failed.
	Guests int
	// GraceMs has the grace of each task that needs longer to stop than job.DefaultStopTime.
	GraceMs map[string]int64
}

// Exited returns the event for a process's end, given the error from exec.Cmd's Wait or Start.
func Exited(p record.Process, err error) job.LauncherEvent {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return job.LauncherEvent{Kind: job.Exited, Process: p, Err: err, Signalled: ran && !exit.Exited()}
}
