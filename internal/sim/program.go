package sim

import (
	"encoding/binary"
	"errors"

	"github.com/copse/copse/internal/commit"
	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

// A value is what the program reduces: a sum, and the highest round. The round
// is how a newcomer to a stateless group finds its place.
type value struct{ sum, round uint64 }

// A state is the shared state: a digest of every sum so far, and the next round.
type state = value

func (v value) plus(w value) value { return value{v.sum + w.sum, max(v.round, w.round)} }

func (v value) bytes() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, v.sum), v.round)
}

// valueOf makes zero of a value that was lost, which the checks then catch.
func valueOf(b []byte) value {
	if len(b) == 0 {
		return value{}
	}
	return value{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}
}

var (
	errNoCheckpoint = errors.New("the checkpoint is missing")
	sumSignature    = commit.Signature{Kind: "AllReduce", Name: "sum"}.Seal()
	confirmCall     = commit.Call{Signature: commit.Signature{Kind: "a check of the calls so far"}.Seal(), InStep: true}
)

// main is the task's life, as under task.Main.
func (t *task) main() {
	reason := topology.Expelled
	for reason == topology.Expelled {
		g := t.newGroup()
		reason = g.train()
		if reason == topology.Expelled && t.chance(0.5) {
			reason = topology.Failed
		}
		if g.quit(reason); reason == topology.Left || reason == topology.Expelled {
			t.wait(never, g.core.Done)
		}
	}
	if t.pause(); reason == topology.Left {
		reason = topology.Finished
	}
	t.outcome = wire.NewDeparture(t.peer.Id, reason, "")
	t.sendOutcome()
	t.wait(never, func() bool { return t.parted })
}

func (t *task) succeeded() bool { return t.outcome.Why() == topology.Finished }

// train joins the group and runs rounds, and returns why it has stopped.
func (g *group) train() topology.Reason {
	cause := g.regroup()
	g.joined = true
	for g.entered != nil && g.core.Out() == nil && g.state.round < g.rounds {
		if g.leaving {
			g.history.done[g.seat] = true
			return topology.Left
		}
		// A second UpdateTopology in a row has a wave of its own. Newcomers start at
		// the top of the loop, so there is none before a version's first round.
		if cause = g.updateTopology(); cause == nil && g.core.Step() > 1 && g.toss(1) && g.toss(2) {
			cause = g.updateTopology()
		}
		if cause == nil {
			cause = g.round()
		}
	}
	switch {
	case g.state.round >= g.rounds || cause.GetKind() == wire.Kind_KIND_FINISHED:
		g.history.done[g.seat] = true
		return topology.Finished
	case errors.Is(g.ctx, errCancelled):
		return topology.Interrupted
	case cause.GetKind() == wire.Kind_KIND_EXPELLED:
		return topology.Expelled
	}
	return topology.Failed
}

// toss is a coin that falls the same way for all members in one step.
func (g *group) toss(which uint64) bool {
	return (g.salt^(g.view.version.Number<<16|g.core.Step()<<4|which))*0x9e3779b97f4a7c15>>40&1 == 0
}

// round is either one allreduce that rides in its wave, or a Step.
func (g *group) round() *wire.Cause {
	if g.dawdle > 0 {
		g.wait(g.dawdle, func() bool { return false })
		g.dawdle = 0
	}
	input := value{g.rand.Uint64(), g.state.round}
	step := g.history.contribute(g, input)
	sum := commit.Call{Signature: sumSignature, Length: 2}
	deviant := g.deviant && len(g.view.version.Seats) > 1 && !step.mismatched
	if deviant {
		g.deviant, step.mismatched = false, true
		sum.Length++
	}
	var (
		total value
		cause *wire.Cause
	)
	if g.toss(3) {
		total, cause = g.conclude(sum, &input, nil)
	} else {
		var err error
		total, err = g.body(sum, input, deviant)
		_, cause = g.conclude(endOfStep, nil, err)
	}
	if cause == nil {
		g.history.result(g, step, total)
		g.state = state{g.state.sum*31 + total.sum, total.round + 1}
	}
	return cause
}

func (g *group) body(sum commit.Call, input value, deviant bool) (value, error) {
	root := g.view.leader
	if deviant && root == g.view.rank {
		// Now everyone waits to receive, and no frame shows the mismatch.
		root = (root + 1) % len(g.view.version.Seats)
	}
	signature := commit.Signature{Kind: "Broadcast", Name: "news", Root: g.view.version.Seats[root].Peer.Id}
	if _, err := g.broadcast(commit.Call{Signature: signature.Seal(), InStep: true}, root, value{}); err != nil {
		return value{}, err
	}
	if g.toss(4) {
		if _, _, err := g.exchange(confirmCall, g.view.wave, value{}, false); err != nil {
			return value{}, err
		}
		g.core.Confirm()
	}
	sum.InStep = true
	total, _, err := g.exchange(sum, g.view.wave, input, false)
	return total, err
}
