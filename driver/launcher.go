package driver

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/transport/environ"
)

func (d *Driver) report(e job.LauncherEvent) { d.apply(func(j *job.Job) { j.Report(e) }) }

// TaskEnv returns the KEY=VALUE entries that make a process the task with the
// given id, and tells the driver to expect it. Call it once for each start. The
// entries hold the job's secret.
func (d *Driver) TaskEnv(id string) []string {
	p := record.NewProcess(text.Safe(id))
	d.report(job.LauncherEvent{Kind: job.Starting, Process: p})
	c := &d.config
	return append(environ.ForTask(p, c.Job, d.address, c.Secret, c.Link), environ.ForNetwork(c.settings(), c.Plaintext)...)
}

// TaskExited tells the driver that a process has ended or could not be started,
// with the error from exec.Cmd's Wait or Start. That is proof of the task's
// death, so the survivors recover at once. If several processes have the id, it
// is taken to be the oldest.
func (d *Driver) TaskExited(id string, err error) {
	exit, exited := errors.AsType[*exec.ExitError](err)
	signalled := exited && !exit.Exited() || errors.As(err, new(launch.ChaosError))
	d.report(job.LauncherEvent{Kind: job.Exited, Process: record.Process{ID: id}, Err: err, Signalled: signalled, Stopped: errors.As(err, new(launch.StoppedError))})
}

// TaskKilled notes in a run's record that its process is about to be killed, and why.
func (d *Driver) TaskKilled(id, reason string) {
	d.report(job.LauncherEvent{Kind: job.Killing, Process: record.Process{ID: id}, Reason: reason})
}

// TasksStopping says that all tasks from TaskEnv are about to get a signal to stop. Once one
// is interrupted, the driver stops the rest, who might else take its leaving for a failure.
func (d *Driver) TasksStopping() { d.report(job.LauncherEvent{Kind: job.StoppingAll}) }

// TaskRestarting notes in the record of the run that last exited that another will
// follow it, after a pause.
func (d *Driver) TaskRestarting(id string, backoff time.Duration) {
	d.report(job.LauncherEvent{Kind: job.Restarting, Process: record.Process{ID: id}, Backoff: backoff})
}

// RestartsLeft says how many more times the launcher would start a task if it failed.
// Call it after each TaskEnv, and with 0 when the task has ended for good. The driver
// then knows whom a group may wait for, and whether expelling a task could help.
func (d *Driver) RestartsLeft(id string, n int) {
	d.report(job.LauncherEvent{Kind: job.RestartsLeft, Process: record.Process{ID: id}, Restarts: n})
}

// Restartable reports, after TaskExited, whether starting the task again could help. It
// could not after a mismatch or a refused checkpoint, for example.
func (d *Driver) Restartable(id string) bool {
	return !slices.Contains(query(d, (*job.Job).Standing).GetUnrestartable(), id)
}

// ScaleOrders returns the tasks that copse scale wants started, and stopped for good,
// since the last call. A launcher that calls it now and then lets its job be scaled.
func (d *Driver) ScaleOrders() (start, stop []string) {
	_ = d.await(d.life, func() bool {
		start, stop = d.job.TakeScaleOrders()
		return true
	})
	return start, stop
}

// NoMoreTasks says that no more tasks will be started, so that a group below its
// minimum fails at once rather than wait for its patience.
func (d *Driver) NoMoreTasks() { d.report(job.LauncherEvent{Kind: job.NoMoreTasks}) }

// Expendable returns the members that the job could lose now, one at a time, without
// the holders of any group's state falling below its minimum.
func (d *Driver) Expendable() []string { return query(d, (*job.Job).Standing).GetExpendable() }

// ChaosTargets returns the members that the job could lose now, one at a time, if they
// are started again. Besides the expendable ones, those are the members of a group of
// fixed size that would wait for them. If there are none, it says why.
func (d *Driver) ChaosTargets() (ids []string, whyNone string) {
	s := query(d, (*job.Job).Standing)
	return s.GetChaosTargets(), s.GetNoChaosTarget()
}

// InjectError makes a task's next Step or Round fail, as if its body had returned an error.
func (d *Driver) InjectError(id string) {
	d.report(job.LauncherEvent{Kind: job.InjectError, Process: record.Process{ID: id}})
}

// Silent returns the tasks that were expelled, for silence, for a stall or by an admin,
// and have neither ended nor come back. Their launcher may want to replace them.
func (d *Driver) Silent() []string { return query(d, (*job.Job).Standing).GetSilent() }

// Guests counts the tasks that connected without a call of TaskEnv, as those of
// copse run --join do, and have not failed. They count towards a minimum too.
func (d *Driver) Guests() int { return query(d, (*job.Job).Guests) }

// Leaders returns the latest leader of each group that has begun, in the order of the
// groups' names. It knows of a new leader before any task does.
func (d *Driver) Leaders() (ids []string) { return query(d, (*job.Job).Leaders) }

// Over reports whether all groups have ended, so that a restart would be pointless.
func (d *Driver) Over() bool { return query(d, (*job.Job).Over) }

// A Standing is what a launcher needs to know of its job. Its fields Over and Guests
// are the answers of those methods. Failure is the job's first cause of failure, once
// it is certain to fail; the launcher should then stop the tasks that still run.
// StopTimes has, by id, the time between a request to stop and a kill for each task whose
// task.Grace needs more than 10 s.
type Standing = launch.Standing

// Standing returns where the job stands.
func (d *Driver) Standing() Standing {
	return query(d, func(j *job.Job) Standing {
		return Standing{Over: j.Over(), Failure: j.Failure(), Guests: j.Guests(), StopTimes: launch.StopTimes(j.LongGraces())}
	})
}

// A Command says which processes Launch starts.
type Command struct {
	// Path is an executable, or the folder of a Go package, which is built once. It
	// should call task.Main. Args are its arguments.
	Path string
	Args []string
	// Dir is their working folder. The default is this process's.
	Dir string
	// Env holds KEY=VALUE additions to this process's environment.
	Env []string
	// InputDir, Inputs and OutputDir are as in a task.Config.
	InputDir  string
	Inputs    map[string]string
	OutputDir string
	// IDs has an id for each task, in the order of their ranks. The default is
	// "task-0000" and up, as many as Config.Tasks.
	IDs []string
	// Restarts is how often each task is started again after it fails.
	Restarts int
	// Chaos, if set, is how often one of the [Driver.ChaosTargets] gets a fault. A task
	// that the fault ends is started again. ChaosFaults lists the faults to choose
	// among: "kill", "error" and "freeze". The default is kills alone.
	Chaos       time.Duration
	ChaosFaults []string
	// Stdin is the first task's standard input, which each of its restarts reads from
	// the beginning. If nil, it is empty, as it is for the other tasks.
	Stdin io.Reader
	// Stdout and Stderr get the tasks' output, each line labelled with its task
	// unless Unlabelled is set. If nil, it is discarded. A writer that blocks holds up
	// only the tasks that write, and 2 s after they have been stopped it is given up.
	Stdout, Stderr io.Writer
	Unlabelled     bool
	// WholeLines holds back progress bars and prompts until their lines end, for writers
	// that parse the output.
	WholeLines bool
	// Guard is a command line that calls [Guard], such as that of copse guard. Without
	// one, what the tasks have started may outlive a SIGKILL of this process.
	Guard []string
	// Hurry, once it is closed, has tasks killed as soon as Launch's context has ended,
	// rather than after their time to stop.
	Hurry <-chan struct{}
}

// Guard is the whole life of a process that a Command's Guard starts. It waits for
// the launching process to die, and then kills the tasks and all that they started.
func Guard() { launch.Guard(os.Stdin) }

// ForwardSuspend makes Ctrl-Z suspend the tasks of every Launch along with this process,
// and fg resume them. It takes over SIGTSTP for the life of the process, so call it from main.
func ForwardSuspend() { launch.ForwardSuspend() }

// Launch runs all the job's tasks on this host as copse run does, and returns
// what Wait does. If ctx ends first, the tasks get SIGTERM.
func (d *Driver) Launch(ctx context.Context, c Command) error {
	if len(c.IDs) == 0 {
		c.IDs = launch.TaskIDs(d.config.Tasks)
	}
	if len(c.IDs) == 0 {
		return errors.New("there are no tasks to launch: set Command.IDs or Config.Tasks")
	}
	if err := text.CheckNames("task's id", c.IDs); err != nil {
		return err
	}
	if c.Restarts < 0 || c.Chaos < 0 {
		return errors.New("a Command's Restarts and Chaos cannot be negative")
	}
	if len(c.ChaosFaults) > 0 && c.Chaos == 0 {
		return errors.New("a Command's ChaosFaults need Chaos, which says how often they strike")
	}
	program, cleanup, err := launch.Build(ctx, c.Path, c.Stderr)
	if err != nil {
		return err
	}
	defer cleanup()
	needed, _ := d.rules.Bounds()
	return launch.Run(ctx, launch.Config{
		Driver: d, IDs: c.IDs, Program: program, Args: c.Args, Dir: c.Dir, Guard: c.Guard, Unlabelled: c.Unlabelled,
		Env: slices.Concat(c.Env, environ.ForFiles(c.InputDir, c.Inputs, c.OutputDir), []string{environ.Reported + "=1"}),
		Min: min(needed, len(c.IDs)), Restarts: c.Restarts, Chaos: c.Chaos, ChaosFaults: c.ChaosFaults, Hurry: c.Hurry,
		FirstPosition: 1, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, WholeLines: c.WholeLines, Log: d.config.Log,
	})
}
