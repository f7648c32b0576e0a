package groupcommtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/copse/copse/internal/launch"
)

// Rehearse runs a short job undisturbed, and then again and again: for each round,
// once with each task killed, once with an error in each task's body, and once with a
// late join. It returns the first of these mistakes that it finds, with the fault that
// shows it:
//
//   - the job fails, or a task that the fault did not strike;
//   - a round's body changes the shared state;
//   - the shared state differs between members, at a round's start or at the end;
//   - the shared state ends otherwise than in the undisturbed run.
//
// Sums over other members round otherwise, so in that last comparison floats may
// differ by one part in a million. Options, if given, replace that rule.
//
// Unless the job sets them, Min is one less than its size and Max one more. If it
// declares Groups, which may admit no stranger and wait for their roots, a lost
// task comes back, and that is the late join.
func Rehearse(ctx context.Context, job Job, run Func, options ...gocmp.Option) error {
	ids := job.ids()
	job.Min, job.Max = cmp.Or(job.Min, max(len(ids)-1, 1)), cmp.Or(job.Max, len(ids)+1)
	if len(options) == 0 {
		options = []gocmp.Option{cmpopts.EquateApprox(1e-6, 1e-12)}
	}

	undisturbed, err := rehearse(ctx, job, run)
	if err != nil {
		return fmt.Errorf("undisturbed: %w", err)
	}
	if undisturbed.rounds() == 0 {
		return errors.New("there is nothing to rehearse: the job runs no Round or Step")
	}
	for round := 1; round <= undisturbed.rounds(); round++ {
		for _, f := range faultsIn(round, job, undisturbed) {
			disturbed, err := rehearse(ctx, job, run, f)
			if err == nil {
				err = disturbed.compareResults(undisturbed, options)
			}
			if err != nil {
				return fmt.Errorf("after %v: %w", f, err)
			}
		}
	}
	return nil
}

var errRehearsed = errors.New("an error injected by the rehearsal")

// faultsIn lists the faults to try in a round.
func faultsIn(round int, job Job, undisturbed *audit) (faults []Fault) {
	ids, killTask, failTask := job.ids(), Restart, FailAndRestart
	if len(job.Groups) == 0 {
		killTask, failTask = Kill, Fail
		faults = []Fault{Add(launch.TaskIDs(len(ids) + 1)[len(ids)], round)}
	}
	for _, id := range ids {
		// Nothing survives the loss of its only task.
		if round <= undisturbed.lastRound[id] && len(ids) > 1 {
			faults = append(faults, killTask(id, round), failTask(id, round, errRehearsed))
		}
	}
	return faults
}

func rehearse(ctx context.Context, job Job, run Func, faults ...Fault) (*audit, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a := newAudit(stop)
	err := runJob(ctx, job, run, faults, a)
	return a, cmp.Or(a.finding, err, a.failure)
}
