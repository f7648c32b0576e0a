package sim

import (
	"errors"
	"slices"

	"github.com/copse/copse/internal/commit"
	"github.com/copse/copse/internal/plan"
	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

// A group models member.Group, and has its methods' names. A nil cause is success.
type group struct {
	*task
	seat uint64
	core *commit.Member
	view *view
	// entered is the last version whose step 0 the member committed.
	entered *wire.Version
	// closed is the last version whose links are shut.
	closed uint64
	state  state

	failure                 *wire.Cause
	joined, updated, gaveUp bool
	// suspected: the driver has expelled the task since it took this seat.
	suspected bool
}

var (
	endOfStep  = commit.Call{Signature: commit.Signature{Kind: "the end of the step"}.Seal()}
	updateCall = commit.Call{Signature: commit.Signature{Kind: "UpdateTopology"}.Seal()}
	stateCall  = commit.Call{Signature: commit.Signature{Kind: "Broadcast", Name: "shared state"}.Seal()}
)

func changed(c *wire.Cause) bool { return c.GetKind() == wire.Kind_KIND_TOPOLOGY_CHANGED }

func rankOf(v *wire.Version, seat uint64) int {
	return slices.IndexFunc(v.Seats, func(s *wire.Seat) bool { return s.Number == seat })
}

func (t *task) newGroup() *group {
	t.seats++
	t.group = &group{task: t, seat: t.seats, core: commit.NewMember("group", t.peer.Id, t.seats, t.entry)}
	t.heard, t.history.groups[t.seats] = false, t.group
	t.group.update()
	return t.group
}

func (g *group) hear(d *wire.Directive) {
	g.logf(g.name, "hears %v", directiveText{d})
	wasIn, before := g.core.Out() == nil, g.core.Version()
	if g.core.Hear(d); wasIn && d.Out == nil && g.core.Out() != nil {
		g.failf("a directive does not fit its member: %s", g.core.Out().Text)
	}
	g.history.checkHeard(g, d, before)
	g.update()
	g.tempt(g.task)
}

// update does what follows from a change to core.
func (g *group) update() {
	if status := g.core.Status(); g.core.Done() {
		g.status = nil
	} else if status != nil {
		g.status = status
		g.sendStatus()
	}
	if g.core.Out() != nil || g.core.Revoked() || g.core.Stopped() && g.stream == nil {
		g.shut()
	}
	g.wake()
}

func (g *group) quit(reason topology.Reason) {
	g.core.Leave(reason, "")
	g.update()
}

// conclude ends a step with its wave, unless err has ended it already, and
// returns what rode in the wave.
func (g *group) conclude(call commit.Call, rider *value, err error) (value, *wire.Cause) {
	var (
		input, result value
		notice        uint32
		kept          []byte
	)
	if rider != nil {
		input = *rider
	}
	if err == nil {
		result, notice, err = g.exchange(call, g.view.wave, input, true)
	}
	if err == nil {
		if g.pause(); rider != nil {
			kept = result.bytes()
		}
		if !g.core.Commit(kept, notice) {
			err = errStopped
		}
	}
	if err != nil {
		g.stop(err)
		return g.resolve()
	}
	g.committed()
	return result, nil
}

func (g *group) committed() {
	g.updated, g.gaveUp = false, false
	g.history.commit(g)
	g.update()
}

func (g *group) stop(err error) {
	g.logf(g.name, "stops: %v", err)
	peer, theirs := errors.AsType[peerError](err)
	switch {
	case errors.Is(err, errStopped):
	case theirs:
		g.core.Stop(peer.cause)
	case errors.Is(err, errCancelled):
		g.core.Leave(topology.Interrupted, "")
	case g.entered == nil && !g.view.version.Seats[g.view.rank].Holder:
		g.core.Leave(topology.Failed, err.Error())
	default:
		cause := wire.NewCause(wire.Kind_KIND_ABORTED, []string{g.peer.Id}, "%s: %v", g.peer.Id, err)
		g.gaveUp, g.history.step(g, g.core.Step()).aborted = true, true
		g.core.Abort(cause)
	}
	if errors.Is(err, errDeadline) {
		g.ctx = nil // the next call has a new one
	}
	g.update()
}

// await waits for word from the driver. A cancellation takes the member out,
// which ready must accept.
func (g *group) await(ready func() bool) {
	g.wait(never, func() bool {
		if errors.Is(g.ctx, errCancelled) && g.core.Out() == nil {
			g.quit(topology.Interrupted)
		}
		return ready()
	})
}

func (g *group) resolve() (value, *wire.Cause) {
	var (
		kept  []byte
		cause *wire.Cause
		known bool
	)
	decided := func() bool {
		if !known {
			kept, cause, known = g.core.Resolve()
		}
		return known
	}
	g.await(func() bool { return decided() || g.gaveUp || g.ctx != nil })
	if !g.wait(commit.Grace, decided) {
		g.core.Expel(wire.Kind_KIND_EXPELLED, gaveUp)
		g.update()
		decided()
	}
	if g.failure = cause; cause != nil {
		g.history.fail(g, cause)
		return value{}, cause
	}
	g.seen["commit by decision"]++
	g.committed()
	return valueOf(kept), nil
}

func (g *group) updateTopology() *wire.Cause {
	if g.joined && g.failure == nil {
		g.joined = false
		return nil
	}
	if g.failure == nil {
		pending, cause := g.checkIn()
		if cause != nil && !changed(cause) {
			return cause
		}
		if cause == nil && !pending {
			g.updated = true
			if g.chance(0.3) {
				g.save(g.state)
			}
			return nil
		}
	}
	return g.regroup()
}

func (g *group) checkIn() (pending bool, cause *wire.Cause) {
	if g.failure = g.core.Out(); g.failure != nil || !g.core.Pending() && !g.updated {
		return false, g.failure
	}
	if _, cause := g.conclude(updateCall, nil, nil); cause != nil || !g.core.Pending() {
		return false, cause
	}
	joining := g.core.Changes().Joined
	g.core.Stop(wire.NewCause(wire.Kind_KIND_TOPOLOGY_CHANGED, joining, "%s waits to join", joining[0]))
	g.update()
	g.resolve()
	return true, nil
}

func (g *group) regroup() *wire.Cause {
	for {
		if cause := g.nextVersion(); cause != nil {
			return cause
		}
		if cause := g.shareState(); !changed(cause) {
			return cause
		}
	}
}

func (g *group) nextVersion() *wire.Cause {
	g.pause()
	var current uint64
	if g.view != nil {
		current = g.view.version.Number
	}
	if g.gaveUp = false; g.core.Failed() {
		g.core.WantNext()
		g.update()
	}
	g.await(func() bool { return g.core.Out() != nil || g.core.Version().GetNumber() > current })
	if g.failure = g.core.Out(); g.failure != nil {
		return g.failure
	}
	version := g.core.Version()
	v := &view{version: version, group: plan.Group{Topology: version.Public("group"), Crowding: g.crowding}, rank: rankOf(version, g.seat)}
	v.leader, _ = v.group.Topology.Rank(version.Leader)
	v.wave = plan.Build(v.group, plan.Spec{Collective: plan.AllReduce}, v.rank)
	g.view = v
	return nil
}

// shareState is step 0.
func (g *group) shareState() *wire.Cause {
	adopted, err := g.state, error(nil)
	if g.entry.State != "" {
		if g.view.rank == g.view.leader {
			adopted, err = g.leadersState()
		}
		if err == nil {
			adopted, err = g.broadcast(stateCall, g.view.leader, adopted)
		}
	}
	if _, cause := g.conclude(endOfStep, nil, err); cause != nil {
		return cause
	}
	g.history.enter(g, adopted)
	g.state, g.entered, g.joined, g.updated = adopted, g.view.version, false, true
	return nil
}

func (g *group) broadcast(call commit.Call, root int, v value) (value, error) {
	p := plan.Build(g.view.group, plan.Spec{Collective: plan.Broadcast, Root: root}, g.view.rank)
	got, _, err := g.exchange(call, p, v, false)
	if g.view.rank == root {
		return v, err
	}
	return got, err
}

func (g *group) leadersState() (state, error) {
	origin := g.view.version.Origin
	switch {
	case origin != wire.Origin_ORIGIN_UNSPECIFIED && g.checkpoint != nil:
		g.seen["resumption from a checkpoint"]++
		return *g.checkpoint, nil
	case origin == wire.Origin_ORIGIN_CHECKPOINT:
		g.history.missCheckpoint()
		return state{}, errNoCheckpoint
	}
	g.history.lead(g)
	g.save(g.state)
	return g.state, nil
}

func (g *group) save(s state) {
	if g.entry.Checkpoint && g.view.rank == g.view.leader {
		g.checkpoint = &s
	}
}
