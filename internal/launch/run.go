package launch

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Run starts the job's tasks and returns when they, and the processes that
// they started, have ended and their output is written. Its result is that of
// Driver.Wait, unless a signal, ctx or a failed write stopped the job first.
// The last two are passed on to the tasks as SIGTERM.
func Run(ctx context.Context, c Config) error {
	if err := cmp.Or(c.check(), earlyInterrupt(c.Signals)); err != nil {
		return err
	}
	if c.Dir != "" && !filepath.IsAbs(c.Program) { // which would be looked for in there
		path, err := filepath.Abs(c.Program)
		if c.Program = path; err != nil {
			return err
		}
	}
	// Linux kills a task when the thread that forked it ends, so that thread
	// must be kept from goroutines that might end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	guard, err := startGuard(c.Guard, buildDir(c.Program))
	if err != nil {
		return fmt.Errorf("starting the guard process: %w", err)
	}
	defer guard.dismiss()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	j := &job{
		Config:  c,
		policy:  newPolicy(c),
		guard:   guard,
		console: &console{fail: cancel},
		cancel:  cancel,
		running: make(map[string]*process),
		exits:   make(chan exit, len(c.IDs)),
	}
	j.supervise(ctx)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return j.outcome(ctx)
}

// A job is the I/O around a policy.
type job struct {
	Config
	policy  *policy
	guard   *guard
	console *console
	cancel  context.CancelCauseFunc // records why the job was stopped
	running map[string]*process
	exits   chan exit
	waiters sync.WaitGroup
	// failure is why the job had failed when its tasks were stopped for that.
	failure error
}

// A StoppedError is how a task ended that Run had told to stop. It follows from
// something else, and so is no failure worth telling of.
type StoppedError struct{ error }

// Unwrap returns the error from waiting for the process.
func (e StoppedError) Unwrap() error { return e.error }

type exit struct {
	id  string
	err error
}

func (j *job) supervise(ctx context.Context) {
	defer j.waiters.Wait()
	cancelled := ctx.Done()
	var hurry <-chan struct{}   // nil until the tasks have been told to stop
	chaos := time.Tick(j.Chaos) // nil without chaos
	review := time.Tick(silenceReview)
	for {
		j.policy.standing = j.Driver.Standing()
		j.scale()
		j.obey(j.policy.advance(time.Now()))
		if j.policy.live() == 0 {
			return
		}
		var wake <-chan time.Time
		if at, ok := j.policy.wake(); ok {
			wake = time.After(time.Until(at))
		}
		select {
		case <-wake:
		case e := <-j.exits:
			j.scale() // the driver may have told the task to stop before it told us
			j.ended(e)
		case <-chaos:
			j.killOne()
		case <-review:
			j.killSilent()
		case <-cancelled:
			cancelled, hurry = nil, j.Hurry
			j.signal(j.policy.interrupt(syscall.SIGTERM, time.Now()))
		case <-hurry:
			hurry = nil
			j.signal(syscall.SIGKILL)
		case sig := <-j.Signals:
			if slices.Contains(stopSignals, sig) {
				cancelled = nil // or it would count as a second request
				j.cancel(&InterruptError{Signal: sig})
				sig = j.policy.interrupt(sig, time.Now())
			}
			j.signal(sig)
		}
	}
}

// outcome waits for the driver, which may have tasks that were started
// elsewhere, so signals must still be heeded.
func (j *job) outcome(ctx context.Context) error {
	result := make(chan error, 1)
	go func() { result <- j.Driver.Wait(ctx) }()
	for {
		select {
		case err := <-result:
			return cmp.Or(context.Cause(ctx), j.failure, err)
		case sig := <-j.Signals:
			if slices.Contains(stopSignals, sig) {
				j.cancel(&InterruptError{Signal: sig})
			}
		}
	}
}

func (j *job) obey(o orders) {
	for _, id := range o.start {
		j.start(id)
	}
	for _, id := range o.final {
		j.Driver.RestartsLeft(id, 0)
	}
	for _, id := range o.kill {
		j.kill(id, "it did not stop when the job was scaled down")
	}
	if o.noMore {
		j.Driver.NoMoreTasks()
	}
	if o.signal != nil {
		// How the tasks take the signal must not replace the first cause.
		j.failure = cmp.Or(j.failure, j.policy.standing.Failure)
		j.signal(o.signal)
	}
}

func (j *job) scale() {
	start, stop := j.Driver.ScaleOrders()
	for _, id := range j.policy.scale(start, stop, time.Now()) {
		j.tell(id, syscall.SIGTERM)
	}
}

// start leads to exactly one exit, whether or not a process comes of it.
func (j *job) start(id string) {
	cmd := exec.Command(j.Program, j.Args...)
	cmd.Dir = j.Dir
	cmd.Env = slices.Concat(os.Environ(), j.Env, j.Driver.TaskEnv(id))
	// Before TaskEnv, a 0 would say that the task is gone for good.
	j.Driver.RestartsLeft(id, j.policy.restartsLeft(id))
	stdout, stderr := prefixed(id), prefixed(id)
	switch {
	case j.Unlabelled:
		stdout, stderr = unlabelled, unlabelled
	case j.JSON:
		stderr = asJSON(id)
	}
	p, err := startProcess(cmd, j.guard, j.console.relay(j.Stdout, stdout), j.console.relay(j.Stderr, stderr))
	if err != nil {
		j.Driver.TaskExited(id, err)
		j.waiters.Go(func() { j.exits <- exit{id, err} })
		return
	}
	j.running[id] = p
	j.waiters.Go(func() {
		err := p.wait()
		if err != nil && p.stopped.Load() {
			err = StoppedError{err}
		}
		j.Driver.TaskExited(id, err) // the survivors' recovery must not wait for a slow terminal
		p.drain()                    // but a task's last words come before its restart
		j.exits <- exit{id, err}
	})
}

func (j *job) ended(e exit) {
	delete(j.running, e.id)
	j.policy.standing = j.Driver.Standing()
	permanent := e.err != nil && j.policy.wouldRestart(e.id) && !j.Driver.Restartable(e.id)
	if permanent {
		j.Log.Warn().Str("task", e.id).Msg("not restarting a task that would fail again in the same way")
	}
	r, ok := j.policy.ended(e.id, e.err, permanent, time.Now())
	if !ok {
		return
	}
	if j.Driver.TaskRestarting(e.id, r.delay); r.number == 0 {
		return
	}
	when := ""
	if r.delay > 0 {
		when = " in " + r.delay.String()
	}
	j.Log.Warn().Str("task", e.id).Err(e.err).Msgf("restart %d of %d%s", r.number, j.Restarts, when)
}

func (j *job) killOne() {
	if j.Driver.Standing().Over {
		return
	}
	ids := slices.Clone(j.Driver.Expendable())
	rand.Shuffle(len(ids), func(a, b int) { ids[a], ids[b] = ids[b], ids[a] })
	ids = slices.DeleteFunc(ids, func(id string) bool { return j.running[id] == nil })
	if id, ok := j.policy.pickVictim(ids); ok {
		j.Log.Warn().Str("task", id).Msg("chaos: killing a task and starting it again")
		j.kill(id, "chaos")
	}
}

// silenceReview is how often the driver is asked for the tasks that are silent.
const silenceReview = 250 * time.Millisecond

func (j *job) killSilent() {
	for _, id := range j.Driver.Silent() {
		if j.running[id] != nil && j.policy.givesUpOn(id) {
			j.Log.Warn().Str("task", id).Msg("killing a task that was expelled")
			j.kill(id, "it was expelled")
		}
	}
}

func (j *job) kill(id, reason string) {
	if p := j.running[id]; p != nil {
		j.Driver.TaskKilled(id, reason)
		p.signal(syscall.SIGKILL)
	}
}

func (j *job) signal(sig os.Signal) {
	if slices.Contains(stopSignals, sig) {
		j.Driver.TasksStopping()
	}
	for id := range j.running {
		if sig == syscall.SIGKILL {
			j.kill(id, "it did not stop with the job")
		} else {
			j.tell(id, sig)
		}
	}
}

func (j *job) tell(id string, sig os.Signal) {
	if p := j.running[id]; p != nil {
		if slices.Contains(stopSignals, sig) {
			p.stopped.Store(true)
		}
		p.signal(sig)
	}
}
