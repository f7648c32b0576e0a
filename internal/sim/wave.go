package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/copse/copse/internal/commit"
	"github.com/copse/copse/internal/plan"
	"github.com/copse/copse/internal/wire"
)

var errStopped = errors.New("stopped")

// A peerError is a failure that is not the member's own.
type peerError struct{ cause *wire.Cause }

func (e peerError) Error() string { return e.cause.Text }

// A view is a version as one member sees it.
type view struct {
	version *wire.Version
	group   plan.Group
	rank    int
	leader  int
	wave    *plan.Plan
}

// exchange records a call and runs its plan. It returns the result, and the
// lowest notice number that came with it.
func (g *group) exchange(call commit.Call, p *plan.Plan, input value, voting bool) (value, uint32, error) {
	g.joined = false
	g.pause()
	if g.ctx != nil {
		return value{}, 0, g.ctx
	}
	var notice uint32
	number, digest, ok := g.core.Record(call)
	if ok && voting {
		notice, ok = g.core.Vote()
	}
	if !ok {
		return value{}, 0, errStopped
	}
	if voting {
		g.history.vote(g)
	}
	return g.execute(p, frame{header{g.core.Step(), number, digest}, notice, input})
}

// execute runs a plan on whole values, over links that buffer without limit.
func (g *group) execute(p *plan.Plan, own frame) (value, uint32, error) {
	memory := map[plan.Ref]value{{Value: plan.In(0)}: own.value}
	sent := 0
	for done := 0; ; done++ {
		for ; sent < len(p.Sends) && p.Sends[sent].After <= done; sent++ {
			op := p.Sends[sent]
			g.send(op.Peer, frame{own.header, own.notice, memory[op.Src]})
		}
		if done == len(p.Receives) {
			return memory[plan.Ref{Value: plan.Out(0)}], own.notice, nil
		}
		op := p.Receives[done]
		var got frame
		if op.Kind == plan.Receive || op.Kind == plan.Reduce {
			var err error
			if got, err = g.receive(op.Peer, own.header); err != nil {
				return value{}, 0, err
			}
			own.notice = min(own.notice, got.notice)
		}
		switch op.Kind {
		case plan.Receive:
			memory[op.Dst] = got.value
		case plan.Reduce:
			memory[op.Dst] = memory[op.Src].plus(got.value)
		case plan.Copy:
			memory[op.Dst] = memory[op.Src]
		case plan.Merge:
			memory[op.Dst] = memory[op.Src].plus(memory[op.Other])
		}
	}
}

func (g *group) send(rank int, f frame) {
	g.transmit(g.view.version, g.view.rank, rank, func(p *pipe) { p.frames = append(p.frames, f) })
}

func (g *group) transmit(version *wire.Version, from, to int, arrive func(*pipe)) {
	p := g.network.pipe(route{version.Number, from, to})
	p.lane.send(g.world, func() {
		arrive(p)
		g.tasks[version.Seats[to].Peer.Incarnation-1].wake()
	})
}

func (g *group) receive(rank int, want header) (frame, error) {
	version := g.view.version
	id, peer := g.peer.Id, version.Seats[rank].Peer.Id
	p := g.network.pipe(route{version.Number, rank, g.view.rank})
	severed := func() bool { return g.network.isSevered(version.Number, id, peer) }
	ready := func() bool {
		return len(p.frames) > 0 || p.closed || severed() || g.closed >= version.Number || g.ctx != nil
	}
	if !g.wait(time.Second, ready) {
		g.core.Wait([]string{peer})
		g.update()
		g.wait(never, ready)
		g.core.Wait(nil)
		g.update()
	}
	blame := func(kind wire.Kind, text string) (frame, error) {
		return frame{}, peerError{wire.NewCause(kind, []string{id, peer}, "%s", text)}
	}
	switch {
	case g.ctx != nil:
		return frame{}, g.ctx
	case g.closed >= version.Number:
		return frame{}, errStopped
	case len(p.frames) == 0 || severed():
		return blame(wire.Kind_KIND_LINK_BROKEN, fmt.Sprintf("the link from %s to %s broke", id, peer))
	case p.frames[0].header != want:
		return blame(wire.Kind_KIND_MISMATCH, fmt.Sprintf("%s and %s made different calls", id, peer))
	}
	f := p.frames[0]
	p.frames = p.frames[1:]
	return f, nil
}

// shut closes the links of the member's version.
func (g *group) shut() {
	version := g.core.Version()
	if version.GetNumber() <= g.closed {
		return
	}
	g.closed = version.Number
	for rank := range version.Seats {
		g.transmit(version, rankOf(version, g.seat), rank, func(p *pipe) { p.closed = true })
	}
}
