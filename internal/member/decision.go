package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/copse/copse/internal/protocol/commit"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/transport/control"
)

// decisionTime is how long after a deadline a member that has not voted still waits for
// the decision, which names the task at fault and gives all members the same cause.
const decisionTime = 400 * time.Millisecond

// await waits for word from the driver. A cancelled context or a lost driver
// takes the member out, which ready must accept. It fails only on a deadline.
func (g *Group) await(ctx context.Context, ready func() bool) error {
	defer g.timeCut()()
	err := g.wait(ctx, ready)
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	g.update(func() {
		if lost, ok := errors.AsType[*control.LostError](err); ok {
			g.core.Expel(wire.Kind_KIND_DRIVER_LOST, lost.Error())
		} else {
			g.interrupt(ctx)
		}
		ready()
	})
	return nil
}

// A resolution is how a step in doubt ended.
type resolution struct {
	known bool
	// cause is nil if the step was committed, with value in its wave.
	cause *wire.Cause
	value []byte
}

// resolve waits for the decision on a step that this member has stopped in. If
// the step was committed after all, a call that rode in its wave gets its results.
func (g *Group) resolve(ctx context.Context) error {
	r := g.awaitDecision(ctx)
	if r.cause != nil {
		return g.fail(r.cause)
	}
	if g.call.piggyback != notPiggybacked {
		if err := g.call.deliver(r.value); err != nil {
			return err
		}
	}
	g.committed()
	g.update(func() { g.own = nil })
	return nil
}

func (g *Group) awaitDecision(ctx context.Context) (r resolution) {
	deadline, hasDeadline := ctx.Deadline()
	ctx = g.stepContext(ctx) // a body's context has just been cancelled
	if hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = g.config.Clock.WithDeadline(ctx, deadline)
		defer cancel()
	}
	decided := func() bool {
		if !r.known {
			r.value, r.cause, r.known = g.core.Resolve()
		}
		return r.known
	}
	// A member that has no error of its own waits for as long as its context lasts.
	err := g.await(ctx, func() bool { return decided() || g.own != nil })
	if !r.known && err == nil {
		limited, cancel := g.withTimeout(ctx, commit.Grace)
		defer cancel()
		err = g.await(limited, func() bool { return decided() || g.core.AwaitsFinal() })
	}
	if !r.known && err == nil { // the driver is there, and bounds this wait
		_ = g.await(ctx, decided)
	}
	if r.known {
		return r
	}

	// The time is up. The decision is asked for once more, without the silent members.
	g.update(func() { g.expire(fmt.Errorf("group %q: %w", g.config.Name, context.DeadlineExceeded)) })
	g.awaitFor(ctx, decisionTime, decided)
	g.update(func() {
		if !decided() {
			r.cause = g.core.FailUnvoted()
			r.known = r.cause != nil
		}
	})
	if r.known {
		return r
	}
	g.awaitFor(ctx, commit.Grace, decided)
	g.update(func() {
		if !decided() {
			g.core.Expel(wire.Kind_KIND_EXPELLED, fmt.Sprintf("it gave up, and had no decision after %v", commit.Grace))
			decided()
		}
	})
	return r
}

// awaitFor is await for a time beyond the end of ctx.
func (g *Group) awaitFor(ctx context.Context, limit time.Duration, ready func() bool) {
	ctx, cancel := g.withTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	_ = g.await(ctx, ready)
}
