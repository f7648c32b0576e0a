package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/protocol/fault"
)

// Together these are within the 10 s after which copse run kills a task.
const (
	defaultGrace    = 5 * time.Second
	defaultExtended = 3 * time.Second
)

// An Option changes how [Main] or [Run] runs a task.
type Option struct{ apply func(*runner) error }

// Condition lets the work run only while check returns nil. It is asked before the
// start, and then at the interval, from another goroutine. Its error says what is
// amiss: at the start the work then does not run, and later it is told to stop.
// check should return once its context ends. A task may have several conditions.
func Condition(check func(ctx context.Context) error, every time.Duration) Option {
	return Option{func(r *runner) error {
		if check == nil || every <= 0 {
			return errors.New("task.Condition needs a function, and an interval of more than 0")
		}
		r.conditions = append(r.conditions, condition{check, every})
		return nil
	}}
}

// Grace says how long work has to return once it is told to stop. After the grace
// period the task reports its outcome without waiting any longer, and when the
// extended one has passed as well, Main exits. They are 5 s and 3 s by default.
func Grace(grace, extended time.Duration) Option {
	return Option{func(r *runner) error {
		if grace < 0 || extended < 0 {
			return fmt.Errorf("task.Grace has %v and %v, and neither may be negative", grace, extended)
		}
		r.grace, r.extended = grace, extended
		return nil
	}}
}

// Needs names inputs without which the work does not start.
func Needs(inputs ...string) Option {
	return Option{func(r *runner) error {
		r.needs = append(r.needs, inputs...)
		return nil
	}}
}

// Run runs work as a task, in the calling goroutine. It connects, checks the inputs
// and any [Condition], calls run, and reports the result. A panic in run is a
// computation error, with its stack.
//
// The work is told to stop when ctx ends, a condition fails, or an admin evicts the
// task. Its context is then cancelled, the task leaves its groups at once, and the
// run counts as interrupted whatever it returns. Run cannot end a goroutine, so it
// waits for the work, and for a condition, even beyond the [Grace] periods.
func Run(ctx context.Context, c Config, run func(ctx context.Context, t *Task) error, o ...Option) Result {
	return newRunner(c, o).run(ctx, run)
}

// A runner sees one run through.
type runner struct {
	config          Config
	conditions      []condition
	needs           []string
	grace, extended time.Duration
	// initErr, if set, is why the task cannot even connect.
	initErr error
	// exit, which may end the process, is called with the result when the work has
	// returned or its extended grace period is over. A condition may still be running.
	exit func(Result)

	task *Task
	// Only the first result counts, and is reported.
	reportOnce sync.Once
	result     Result
	reported   atomic.Bool // to a driver
}

type condition struct {
	check func(context.Context) error
	every time.Duration
}

func (c condition) unmet(ctx context.Context) (err error) {
	defer fault.Recover(&err)
	return c.check(ctx)
}

func newRunner(c Config, options []Option) *runner {
	r := &runner{config: c, grace: defaultGrace, extended: defaultExtended, exit: func(Result) {}}
	for _, o := range options {
		if o.apply != nil {
			r.initErr = errors.Join(r.initErr, o.apply(r))
		}
	}
	r.config.grace = r.grace + r.extended
	return r
}

// stoppable returns a context for work, which ends as cancelled even if its parent ends by a
// deadline. To a call, that would only be a reason to abort its step.
func stoppable(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	if parent.Err() != nil {
		stop(context.Cause(parent))
	}
	detach := context.AfterFunc(parent, func() { stop(context.Cause(parent)) })
	return ctx, func(cause error) {
		detach()
		stop(cause)
	}
}

func (r *runner) run(parent context.Context, work func(context.Context, *Task) error) Result {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	result := r.supervise(parent, work, &watchers)
	r.exit(result)
	return result
}

func (r *runner) supervise(parent context.Context, work func(context.Context, *Task) error, watchers *sync.WaitGroup) Result {
	if r.initErr != nil {
		return Result{history.InvalidArgument, r.initErr}
	}
	ctx, stop := stoppable(parent)
	defer stop(nil)
	var err error
	if r.task, err = connect(ctx, r.config, stop); err != nil {
		return resultOf(ctx, err)
	}
	returned := make(chan struct{})
	defer close(returned)
	watchers.Go(func() { r.enforceStop(ctx, returned) })
	exited := true
	defer func() {
		if exited { // by runtime.Goexit, so nothing after this function will run
			r.exit(r.reportResult(ctx, Result{history.ComputationError, errors.New("the work's goroutine exited")}))
		}
	}()

	if refusal := r.checkPreconditions(ctx); refusal.Err != nil {
		exited = false
		return r.reportResult(ctx, refusal)
	}
	for _, c := range r.conditions {
		watchers.Go(func() { c.watch(ctx, stop) })
	}
	r.task.note(history.Began, "")
	func() {
		defer fault.Recover(&err)
		err = work(ctx, r.task)
	}()
	exited = false
	if parent.Err() != nil {
		stop(context.Cause(parent)) // which may not have come through yet
	}
	return r.reportResult(ctx, resultOf(ctx, err))
}

// checkPreconditions returns why the work may not start, if it may not.
func (r *runner) checkPreconditions(ctx context.Context) Result {
	if result := resultOf(ctx, r.task.checkFiles(r.needs)); result.Err != nil {
		return result
	}
	for _, c := range r.conditions {
		if err := c.unmet(ctx); err != nil && ctx.Err() == nil {
			return Result{history.NotStarted, fmt.Errorf("not started, since its condition is not met: %w", err)}
		}
	}
	return resultOf(ctx, nil)
}

func (c condition) watch(ctx context.Context, stop context.CancelCauseFunc) {
	for due := time.Tick(c.every); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-due:
			if err := c.unmet(ctx); err != nil {
				stop(fmt.Errorf("its condition is no longer met: %w", err))
			}
		}
	}
}

// enforceStop sees to it that a task which is told to stop does, until the work has returned.
func (r *runner) enforceStop(ctx context.Context, returned <-chan struct{}) {
	select {
	case <-returned:
		return
	case <-ctx.Done():
	}
	if !r.task.interrupt(ctx) {
		return
	}
	result, log := resultOf(ctx, nil), r.task.config.Log // which never blocks
	// A timer, since to report takes the groups' turns, which a stuck codec may hold.
	last := time.AfterFunc(r.grace+r.extended, func() {
		log.Error().Msgf("giving up on work that was told to stop %v ago", r.grace+r.extended)
		r.exit(result)
	})
	defer last.Stop()
	select {
	case <-returned:
		return
	case <-time.After(r.grace):
	}
	log.Warn().Msgf("the work has not returned %v after it was told to stop", r.grace)
	r.task.note(history.Overstayed, "its grace period of "+r.grace.String())
	r.reportResult(ctx, result)
	<-returned
}

// reportResult reports a result unless there is one already, and returns the one that counts.
func (r *runner) reportResult(ctx context.Context, result Result) Result {
	r.reportOnce.Do(func() {
		if result.Outcome == history.Interrupted {
			r.task.interrupt(ctx) // the work may have been quicker than enforceStop
		}
		err := r.task.finish(ctx, result)
		r.result = result
		r.reported.Store(err == nil && r.config.Driver != "")
		switch {
		case err == nil || errors.Is(err, errFinished) || errors.Is(result.Err, groupcomm.ErrDriverLost):
		case hasType[rerunError](err):
			r.result = Result{history.Interrupted, err}
			r.reported.Store(true)
		case result.Err == nil:
			r.result = resultOf(ctx, outcomeError{err, ErrIO})
		default:
			r.result.Err = errors.Join(result.Err, err)
		}
	})
	return r.result
}

// interrupt takes the task out of its groups, without waiting for its next call.
// It reports whether the task was still at work.
func (t *Task) interrupt(ctx context.Context) bool {
	t.mu.Lock()
	first, working := t.stopped == nil, !t.finished
	t.stopped = cmp.Or(t.stopped, ctx)
	t.mu.Unlock()
	if first && working {
		t.note(history.ToldToStop, context.Cause(ctx).Error())
		for _, g := range t.groups { // which no longer changes
			g.Interrupt(ctx)
		}
	}
	return working || !first
}
