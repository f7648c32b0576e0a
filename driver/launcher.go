package driver

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/copse/copse/internal/environ"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/wire"
)

// TaskEnv returns the KEY=VALUE entries that make a process the task with the
// given id, and tells the driver to expect it. Call it once for each start. The
// entries hold the job's secret.
func (d *Driver) TaskEnv(id string) []string {
	d.tell(func(j *job) { j.announce(wire.Text(id)) })
	c := &d.config
	return append(environ.ForTask(id, c.Job, d.address, c.Secret, c.Link), environ.ForNetwork(c.settings(), c.Plaintext)...)
}

// TaskExited tells the driver that a process has ended or could not be started,
// with the error from exec.Cmd's Wait or Start. That is proof of the task's
// death, so the survivors recover at once. If several processes have the id, it
// is taken to be the oldest.
func (d *Driver) TaskExited(id string, err error) {
	d.tell(func(j *job) { j.exit(wire.Text(id), err) })
}

// NoMoreTasks says that no more tasks will be started, so that a group below its
// minimum fails at once rather than wait for its patience.
func (d *Driver) NoMoreTasks() { d.tell(func(j *job) { j.noMore = true }) }

// Expendable returns the members that the job could lose now, one at a time, without
// the holders of any group's state falling below its minimum.
func (d *Driver) Expendable() []string { return d.standing().Expendable }

// Silent returns the tasks that were expelled because they stopped answering, and
// have not been heard since. Their launcher may want to replace them.
func (d *Driver) Silent() []string { return d.standing().Silent }

// Guests counts the tasks that connected without a call of TaskEnv, as those of
// copse run --join do, and have not failed. They count towards a minimum too.
func (d *Driver) Guests() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.job.guests)
}

// Over reports whether all groups have ended, so that a restart would be pointless.
func (d *Driver) Over() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.act()
	return d.job.over()
}

func (d *Driver) standing() *wire.Standing {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.act()
	standing := d.job.standing()
	standing.Address = d.address
	return standing
}

// A Command says which processes Launch starts.
type Command struct {
	// Path is an executable, or the folder of a Go package, which is built once. It
	// should call task.Main. Args are its arguments.
	Path string
	Args []string
	// Env holds KEY=VALUE additions to this process's environment.
	Env []string
	// IDs has an id for each task. The default is "task-0000" and up, as many as
	// Config.Tasks.
	IDs []string
	// Restarts is how often each task is started again after it fails.
	Restarts int
	// Chaos, if set, is how often an expendable task is killed and started again.
	Chaos time.Duration
	// Stdout and Stderr get the tasks' output, each line labelled with its task.
	// If nil, it is discarded.
	Stdout, Stderr io.Writer
}

// Launch runs all the job's tasks on this host as copse run does, and returns
// what Wait does. If ctx ends first, the tasks get SIGTERM.
func (d *Driver) Launch(ctx context.Context, c Command) error {
	if len(c.IDs) == 0 {
		c.IDs = launch.TaskIDs(d.config.Tasks)
	}
	if len(c.IDs) == 0 {
		return errors.New("there are no tasks to launch: set Command.IDs or Config.Tasks")
	}
	if err := checkDistinct("task's id", c.IDs); err != nil {
		return err
	}
	if c.Restarts < 0 || c.Chaos < 0 {
		return errors.New("a Command's Restarts and Chaos cannot be negative")
	}
	program, cleanup, err := launch.Build(ctx, c.Path, c.Stderr)
	if err != nil {
		return err
	}
	defer cleanup()
	charter := d.job.charter // it never changes
	needed := charter.common.GetMin()
	for _, rules := range charter.declared {
		needed = max(needed, rules.Min)
	}
	return launch.Run(ctx, launch.Config{
		Driver: d, IDs: c.IDs, Program: program, Args: c.Args, Env: slices.Concat(c.Env, []string{environ.Reported + "=1"}),
		Min: min(cmp.Or(int(needed), 1), len(c.IDs)), Restarts: c.Restarts, Chaos: c.Chaos,
		Stdout: c.Stdout, Stderr: c.Stderr, Log: d.config.Log,
	})
}
