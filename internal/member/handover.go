package member

import (
	"context"
	"fmt"
	"slices"

	"github.com/copse/copse/internal/datapath/executor"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/protocol/fault"
	"github.com/copse/copse/internal/protocol/wire"
)

// The ranks in a handover's pair.
const substituteRank, standbyRank = 0, 1

// StandBy takes out a member whose program has finished, and returns a function that
// gives its final state to members which are restarted after the last commit. That
// returns when the driver needs it no longer, or ctx ends. It is nil if the member
// has no such state to give, and has not been taken out.
func (g *Group) StandBy() (serve func(ctx context.Context)) {
	if g.config.Shared == nil && !g.config.Stateless || !g.turn.TryLock() {
		return nil
	}
	defer g.turn.Unlock()
	if g.failure != nil || g.step.open || g.Out() {
		return nil
	}
	links := g.config.Network.NewLinks(func([]int) {})
	g.update(func() { g.core.StandBy(links.Seat()) })
	return func(ctx context.Context) {
		defer links.Close()
		var served, due *wire.Handover
		for done := false; !done; served = due {
			err := g.wait(ctx, func() bool {
				due, done = g.core.Handover(), g.core.Done()
				return done || due.GetPair().GetNumber() > served.GetPair().GetNumber()
			})
			if err != nil {
				return
			}
			if !done {
				g.giveHandover(ctx, links, due.Pair)
			}
		}
	}
}

func (g *Group) giveHandover(ctx context.Context, links Links, pair *wire.Version) {
	shared := g.config.Shared
	if shared == nil {
		return
	}
	// The substitute may die before it dials, and the next one must not wait for that.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	g.update(func() { g.cancelHandover = cancel })
	data, err := func() (data []byte, err error) {
		defer fault.Recover(&err)
		return shared.Encode()
	}()
	if err == nil {
		_, err = g.handOver(ctx, links, pair, standbyRank, data)
	}
	if err != nil {
		links.Shut(pair.Number) // which tells the substitute
	}
}

// takeHandover follows a Join that found the group finished, which is the error given.
// If the driver has made the task a substitute, that takes the lost member's rank.
func (g *Group) takeHandover(ctx context.Context, finished error) error {
	g.mu.Lock()
	h := g.core.Handover()
	g.mu.Unlock()
	seats := h.GetLast().GetSeats()
	rank := slices.IndexFunc(seats, func(s *wire.Seat) bool { return s.Peer.GetId() == g.id })
	if rank < 0 {
		return finished
	}
	view := newView(g.config.Name, h.Last, seats[rank].Number)
	if view == nil {
		return finished
	}
	if err := g.fetchFinalState(ctx, h.Pair); err != nil {
		return fmt.Errorf("group %q: %s cannot get the final state from %s: %w", g.config.Name, g.id, h.Pair.GetLeader(), err)
	}
	g.config.Log.Info().Str("group", g.config.Name).Msg("restarted after the group's last commit; running the rest of the program")
	g.view, g.failure, g.substitute = view, nil, true
	g.entered.Store(view)
	return nil
}

func (g *Group) fetchFinalState(ctx context.Context, pair *wire.Version) (err error) {
	shared := g.config.Shared
	if shared == nil {
		return nil
	}
	defer fault.Recover(&err)
	links := g.config.Network.NewLinks(func([]int) {})
	defer links.Close()
	data, err := g.handOver(ctx, links, pair, substituteRank, nil)
	if err != nil {
		return err
	}
	install, err := shared.Prepare(data, true)
	if err == nil {
		install()
	}
	return err
}

// handOver sends the standby's bytes to the substitute. It is no step, and commits nothing.
func (g *Group) handOver(ctx context.Context, links Links, pair *wire.Version, rank int, data []byte) ([]byte, error) {
	if len(pair.GetSeats()) != 2 {
		return nil, errBadVersion
	}
	view := newView(g.config.Name, pair, pair.Seats[rank].Number)
	if view == nil {
		return nil, errBadVersion
	}
	p := view.planFor(plan.Spec{Collective: plan.Broadcast, Root: standbyRank})
	call := &executor.Call{Values: executor.Unknowns(plan.Out(0) + 1), Store: freshMemory{}}
	if rank == standbyRank {
		call.Values[plan.In(0)].Set(data)
	}
	links.Begin(pair, rank, view.place)
	err := links.Run(ctx, p, call)
	return call.Values[plan.Out(0)].Data, err
}
