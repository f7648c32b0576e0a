package launch

import (
	"cmp"
	"context"
	"fmt"
	"os"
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
// The last two are passed on to the tasks as SIGTERM. A job that was stopped waits
// only so long for the reader of its output.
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
		Config:    c,
		policy:    newPolicy(c),
		guard:     guard,
		console:   newConsole(&c, cancel),
		input:     newInput(c.Stdin, c.Restarts > 0 || c.Chaos > 0, cancel),
		chaos:     newChaos(c.ChaosFaults),
		restarted: make(map[string]bool),
		positions: make(map[string]int),
		cancel:    cancel,
		running:   make(map[string]*process),
		exits:     make(chan exit, len(c.IDs)),
	}
	defer j.input.close()
	for i, id := range c.IDs {
		if c.FirstPosition > 0 {
			j.positions[id] = c.FirstPosition + i
		}
	}
	j.supervise(ctx)
	if j.Chaos > 0 {
		j.reportChaos()
	}
	return j.outcome(ctx)
}

// A job is the I/O around a policy.
type job struct {
	Config
	policy    *policy
	guard     *guard
	console   *console
	input     input
	chaos     *chaos
	positions map[string]int
	// restarted holds the ids that have had a restart.
	restarted map[string]bool
	cancel    context.CancelCauseFunc // records why the job was stopped
	running   map[string]*process
	exits     chan exit
	waiters   sync.WaitGroup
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
			j.strike()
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

func (j *job) obey(o orders) {
	for _, id := range o.start {
		j.start(id)
	}
	for _, id := range o.final {
		j.Driver.RestartsLeft(id, 0)
	}
	if o.thaw != "" {
		j.tell(o.thaw, thawSignal)
	}
	for _, id := range o.kill {
		s, reason := j.policy.slot(id), "it did not stop with the job"
		if s.retiring {
			reason = "it did not stop when the job was scaled down"
		}
		j.Log.Warn().Str("task", id).Msgf("killing a task that has not stopped within %v; task.Grace asks for longer", s.stopTime)
		j.kill(id, reason)
	}
	if o.noMore {
		j.Driver.NoMoreTasks()
	}
	if o.terminate {
		// How the tasks take the signal must not replace the first cause.
		j.failure = cmp.Or(j.failure, j.policy.standing.Failure)
		j.signal(syscall.SIGTERM)
	}
}

func (j *job) scale() {
	start, stop := j.Driver.ScaleOrders()
	for _, id := range j.policy.scale(start, stop, time.Now()) {
		j.tell(id, syscall.SIGTERM)
	}
}

func (j *job) ended(e exit) {
	delete(j.running, e.id)
	j.policy.standing = j.Driver.Standing()
	now := time.Now()
	permanent := e.err != nil && j.policy.wouldRestart(e.id, now) && !j.restartCanHelp(e.id)
	r, ok := j.policy.ended(e.id, e.err, permanent, now)
	if !ok {
		return
	}
	j.restarted[e.id] = true
	j.Driver.TaskRestarting(e.id, r.delay)
	if r.number == 0 {
		return
	}
	when := ""
	if r.delay > 0 {
		when = " in " + r.delay.String()
	}
	j.Log.Warn().Str("task", e.id).Err(e.err).Msgf("restart %d of %d%s", r.number, j.Restarts, when)
}

// restartCanHelp logs why not.
func (j *job) restartCanHelp(id string) bool {
	if err := j.inputSpent(id); err != nil {
		j.Log.Warn().Str("task", id).Err(err).Msg("not restarting a task that could not read its standard input again")
		return false
	}
	if !j.Driver.Restartable(id) {
		j.Log.Warn().Str("task", id).Msg("not restarting a task that would fail again in the same way")
		return false
	}
	return true
}

// silenceReview is how often the driver is asked for the tasks that are silent.
const silenceReview = 250 * time.Millisecond

func (j *job) killSilent() {
	for _, id := range j.Driver.Silent() {
		if j.running[id] != nil && j.policy.givesUpOn(id, time.Now()) {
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

// signal sends sig to every task, unless it is nil.
func (j *job) signal(sig os.Signal) {
	if sig == nil {
		return
	}
	if slices.Contains(stopSignals, sig) {
		j.Driver.TasksStopping()
	}
	for id := range j.running {
		if sig == syscall.SIGKILL {
			j.Log.Warn().Str("task", id).Msg("killing a task on a second request to stop")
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
