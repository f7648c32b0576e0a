package task

import (
	"context"
	"errors"
	"time"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/internal/fault"
	"github.com/copse/copse/internal/member"
	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

// hurried is how long a task that was told to stop, or has given its driver up,
// tries to report that.
const hurried = 2 * time.Second

// Finish ends the task: it leaves its groups, tells the driver of err, which is
// the result of its work, and frees all that it holds. The task has finished if
// err is nil or [groupcomm.ErrFinished] and ctx is not cancelled.
//
// Finish returns nil once the driver has stored the outcome, whatever that is.
func (t *Task) Finish(ctx context.Context, err error) error {
	t.mu.Lock()
	again := t.finished
	t.finished = true
	t.mu.Unlock()
	if again {
		return errFinished
	}
	defer t.close()

	outcome := outcomeOf(ctx, t.ID(), err)
	for _, g := range t.groups {
		g.Quit(outcome.Departure.Why(), member.FirstLine(outcome.Departure.Detail))
	}
	if ctx.Err() != nil || errors.Is(err, groupcomm.ErrDriverLost) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), hurried)
		defer cancel()
	}
	farewell, err := t.control.Finish(ctx, outcome, t.config.Patience)
	for _, group := range farewell.GetRetired() {
		if file := t.checkpoints[group]; file != nil {
			err = errors.Join(err, file.Retire())
		}
	}
	return t.explain(err)
}

func outcomeOf(ctx context.Context, id string, err error) *wire.Outcome {
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return &wire.Outcome{Departure: wire.NewDeparture(id, topology.Interrupted, context.Cause(ctx).Error())}
	case err == nil || errors.Is(err, groupcomm.ErrFinished):
		return &wire.Outcome{Departure: wire.NewDeparture(id, topology.Finished, "")}
	}
	outcome := &wire.Outcome{Departure: wire.NewDeparture(id, topology.Failed, err.Error())}
	outcome.Group, outcome.Echo = fault.Echo(err)
	return outcome
}
