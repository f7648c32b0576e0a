package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/copse/copse/internal/commit"
	"github.com/copse/copse/internal/control"
	"github.com/copse/copse/internal/executor"
	"github.com/copse/copse/internal/fault"
	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

var errOverlap = errors.New("two calls on one group overlap; a member makes one at a time")

// refuseOverlap answers a call that found the turn taken. The members can no
// longer agree on the order of calls, so the step is given up as well.
func (g *Group) refuseOverlap() error {
	err := fmt.Errorf("group %q: %w", g.config.Name, errOverlap)
	g.update(func() {
		if out := g.core.Out(); out != nil {
			err = g.explain(out)
		} else {
			g.abort(err)
		}
	})
	return err
}

// abort gives up the step with this member's own error. The caller is in update.
func (g *Group) abort(err error) {
	if g.own == nil {
		g.own = err
	}
	g.core.Stop(g.abortCause(g.id, err))
}

// abortCause leaves out the group's name, with which the others' errors begin.
func (g *Group) abortCause(id string, err error) *wire.Cause {
	cause := fault.Abort(id, err)
	cause.Text = strings.Replace(cause.Text, fmt.Sprintf(": group %q:", g.config.Name), ":", 1)
	return cause
}

// stop reports the error that has ended this member's part in the step. where
// names the call, and is nil for an error that is the program's own.
func (g *Group) stop(ctx context.Context, where any, err error) {
	_, described := errors.AsType[*fault.Error](err)
	own := err
	if where != nil && !described {
		own = fmt.Errorf("group %q: %v: %w", g.config.Name, where, err)
	}
	cause := g.diagnose(err)
	g.update(func() {
		switch {
		case g.core.Stopped() && (errors.Is(err, executor.ErrStopped) || errors.Is(err, context.Canceled)):
			// The step was lost already, which is what ended the call or the body.
		case cause != nil:
			g.core.Stop(cause)
		case errors.Is(ctx.Err(), context.Canceled) && !g.core.Stopped():
			g.interrupt(ctx)
		case g.View() == nil && !g.view.version.Seats[g.view.Rank].Holder:
			// A newcomer's trouble is no reason for the others to fail.
			g.own = own
			g.core.Leave(topology.Failed, FirstLine(own.Error()))
		default:
			g.abort(own)
		}
	})
}

// diagnose returns the cause for an error that is not this member's own.
func (g *Group) diagnose(err error) *wire.Cause {
	members := g.view.Topology.Members
	if lost, ok := errors.AsType[rootLost](err); ok {
		return lost.cause
	}
	if broken, ok := errors.AsType[*executor.LinkError](err); ok {
		peer := members[broken.Peer].ID
		return wire.NewCause(wire.Kind_KIND_LINK_BROKEN, []string{g.id, peer}, "the link from %s to %s broke: %v", g.id, peer, broken.Err)
	}
	if mismatch, ok := errors.AsType[*executor.MismatchError](err); ok {
		// The driver finds out how, from the members' traces.
		peer := members[mismatch.Peer].ID
		return wire.NewCause(wire.Kind_KIND_MISMATCH, []string{g.id, peer}, "%s and %s made different calls", g.id, peer)
	}
	return nil
}

// interrupt leaves the group because ctx was cancelled. The caller is in update.
func (g *Group) interrupt(ctx context.Context) {
	if g.core.Out() == nil {
		g.own = fmt.Errorf("group %q: %s left: %w", g.config.Name, g.id, ctx.Err())
		g.core.Leave(topology.Interrupted, FirstLine(context.Cause(ctx).Error()))
	}
}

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

// resolve waits for the decision on a step that this member has stopped in. If
// the step was committed after all, the value that rode in it goes to landing.
func (g *Group) resolve(ctx context.Context, landing []byte) error {
	if g.step.open {
		ctx = g.step.outer // the body's context has just been cancelled
	}
	var (
		value []byte
		cause *wire.Cause
		known bool
	)
	decided := func() bool {
		value, cause, known = g.core.Resolve()
		return known
	}
	// A member that has given up waits for no longer than the grace.
	_ = g.await(ctx, func() bool { return decided() || g.own != nil })
	if !known {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), commit.Grace)
		defer cancel()
		if g.await(grace, decided) != nil {
			g.update(func() {
				g.core.Expel(wire.Kind_KIND_EXPELLED, fmt.Sprintf("it gave up, and had no decision after %v", commit.Grace))
				decided()
			})
		}
	}
	if cause != nil {
		return g.fail(cause)
	}
	copy(landing, value)
	g.committed()
	g.update(func() { g.own = nil })
	return nil
}

// fail makes a cause the answer to every call, until the topology is updated.
func (g *Group) fail(cause *wire.Cause) error {
	g.mu.Lock()
	g.failure, g.changed = g.explain(cause), cause.Kind == wire.Kind_KIND_TOPOLOGY_CHANGED
	out := g.core.Out() != nil
	g.mu.Unlock()
	if out {
		g.mesh.Close()
	}
	return g.failure
}

// explain returns this member's error for a cause. The caller holds mu.
func (g *Group) explain(cause *wire.Cause) error {
	kind, mine := cause.Kind, slices.Index(cause.Tasks, g.id) == 0
	err := fault.New(g.config.Name, cause)
	if mine && cause == g.core.Out() && kind != wire.Kind_KIND_TOO_FEW_TASKS && kind != wire.Kind_KIND_FINISHED {
		err = fault.Own(g.config.Name, cause)
	}
	switch {
	case g.own == nil || kind == wire.Kind_KIND_TOPOLOGY_CHANGED:
		return err
	case mine && (kind == wire.Kind_KIND_ABORTED || kind == wire.Kind_KIND_LEFT):
		return g.own
	case len(cause.Tasks) > 0 && FirstLine(cause.Text) == FirstLine(g.abortCause(cause.Tasks[0], g.own).Text):
		return repeated{g.own, err}
	}
	return fmt.Errorf("%w; meanwhile, %w", g.own, err)
}

// A repeated error is one that another member met first, as when all run the
// same faulty line. It matches both, and says it once.
type repeated struct{ own, first error }

func (e repeated) Error() string   { return e.own.Error() }
func (e repeated) Unwrap() []error { return []error{e.own, e.first} }

// FirstLine cuts the stack from the text of a panic.
func FirstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// withBodyError returns the failure of a step in which a call has failed. If the body
// cancelled that call, as errgroup does, the error that it then returned is the reason.
func (g *Group) withBodyError(err error) error {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(g.failure, err) && errors.Is(g.failure, context.Canceled) {
		g.failure = fmt.Errorf("%w; %w", err, g.failure)
	}
	return g.failure
}
