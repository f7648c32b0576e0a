// Package launch starts a job's task processes on this host and supervises
// them until all have ended.
//
// A pure policy decides when tasks start and stop. [Run] is the loop that
// tells it what happened and does what it orders.
package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/text/logging"
)

// Driver is what the launcher needs of a job's driver. Its methods are called
// from several goroutines.
type Driver interface {
	// TaskEnv returns KEY=VALUE additions to a task's environment. It is
	// called once, just before each start.
	TaskEnv(id string) []string
	// TaskExited is called once per TaskEnv, even if the start failed, and
	// before any restart.
	TaskExited(id string, err error)
	// TaskKilled is called just before a task gets SIGKILL.
	TaskKilled(id, reason string)
	// TasksStopping is called just before all tasks get a signal to stop.
	TasksStopping()
	// TaskRestarting follows the TaskExited of a task that will be started again.
	TaskRestarting(id string, backoff time.Duration)
	// RestartsLeft says how many more times the task would be started if it failed.
	// It is called between TaskEnv and each start, and with 0 when the task will not
	// be started again.
	RestartsLeft(id string, n int)
	// Restartable is false, after TaskExited, if a restart would repeat the task's failure.
	Restartable(id string) bool
	// ScaleOrders returns tasks to add, and tasks to stop for good. It is asked often.
	ScaleOrders() (start, stop []string)
	// NoMoreTasks is called once, when no further start can help a group that
	// waits for members. A task may still be restarted afterwards, if the
	// others have succeeded and the job is not over.
	NoMoreTasks()
	// Wait returns the job's outcome, with the first cause of a failure. It is
	// called after NoMoreTasks and the last TaskExited.
	Wait(ctx context.Context) error
	// ChaosTargets lists the tasks that the job could lose now, one at a time, if they
	// are started again. If there are none, it says why.
	ChaosTargets() (ids []string, whyNone string)
	// InjectError makes the next step that a task completes fail.
	InjectError(id string)
	// Silent lists the tasks that were expelled, and have not come back.
	Silent() []string
	// Standing returns where the job stands. It is asked often, and does not block.
	Standing() Standing
}

// A Standing is what a launcher needs to know of its job.
type Standing struct {
	// Over reports whether the job's groups have all ended, so that a restart
	// would be pointless.
	Over bool
	// Failure is the job's first cause of failure, once it is certain to fail.
	Failure error
	// Guests counts the tasks that were started elsewhere and have not failed.
	Guests int
	// StopTimes says how long tasks have from a request to stop until a kill. It lists
	// only those that need more than job.DefaultStopTime.
	StopTimes map[string]time.Duration
}

// StopTimes returns the StopTime for each task's grace.
func StopTimes(gracesMs map[string]int64) map[string]time.Duration {
	times := make(map[string]time.Duration, len(gracesMs))
	for id, grace := range gracesMs {
		times[id] = job.StopTime(grace)
	}
	return times
}

// Config describes a job. Driver, IDs and Program are required.
type Config struct {
	Driver  Driver
	IDs     []string // one per task, in the order of their ranks; see [TaskIDs]
	Program string   // an executable; see [Build]
	Args    []string // its arguments, without its name
	Env     []string // KEY=VALUE additions to this process's environment
	Dir     string   // the tasks' working folder, if not this process's
	// FirstPosition is the place, from 1, of IDs[0] among the ids of all the job's
	// launchers. Zero ranks these tasks after all others, by id.
	FirstPosition int

	Min      int           // the fewest tasks, guests included, that the job can go on with
	Restarts int           // how often each task is restarted after failing
	Chaos    time.Duration // how often a task gets a fault on purpose; zero is never
	// ChaosFaults names the faults: "kill", "error" or "freeze". The default is kills alone.
	ChaosFaults []string

	// Stdin is read by the first task, from its beginning at each start. Nil is empty.
	Stdin io.Reader
	// Stdout and Stderr receive the tasks' output; nil discards it. Unless they are
	// two files they are never written to at the same time, so they may be the same writer.
	Stdout, Stderr io.Writer
	// Cursor, if set, is shared with a log that goes to Stderr too.
	Cursor *logging.Cursor
	// WholeLines holds back progress bars and prompts until their lines end.
	WholeLines bool
	// Unlabelled passes output on unchanged, without "task-0002 | " before
	// each line.
	Unlabelled bool
	// JSON labels each line for Stderr by making it a JSON object with the field
	// "task", so that a log in JSON stays that.
	JSON bool
	// Log is told of restarts and chaos. Failures are the driver's to report. It must not block.
	Log zerolog.Logger

	// Signals delivers the signals to pass on to the tasks; see [Signals].
	Signals <-chan os.Signal
	// Hurry, once it is closed, ends the time to stop that tasks have after the context ends.
	Hurry <-chan struct{}
	// Guard is a command line that calls [Guard] on its standard input. Without
	// one, processes may survive a launcher that is killed with SIGKILL.
	Guard []string
}

func (c *Config) check() error {
	if c.Min > len(c.IDs) {
		return fmt.Errorf("a minimum of %d tasks cannot be met by %d", c.Min, len(c.IDs))
	}
	if err := CheckFaults(c.ChaosFaults); err != nil {
		return fmt.Errorf("the list of faults for chaos %w", err)
	}
	seen := make(map[string]bool, len(c.IDs))
	for _, id := range c.IDs {
		if seen[id] {
			return fmt.Errorf("task id %q is used twice", id)
		}
		seen[id] = true
	}
	return nil
}

// TaskIDs returns n ids, "task-0000" and up, padded so that their order as
// strings is their order as numbers.
func TaskIDs(n int) []string {
	width := max(4, len(strconv.Itoa(n-1)))
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("task-%0*d", width, i)
	}
	return ids
}
