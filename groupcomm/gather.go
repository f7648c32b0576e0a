package groupcomm

import (
	"context"
	"fmt"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/member"
)

// A Gather collects the members' values at the root, in rank order. Their
// lengths may differ.
type Gather[T any] struct{ op operator[T] }

// NewGather returns the group's gather of that name.
func NewGather[T any](g *Group, name string, c codec.Codec[T], o ...Option) *Gather[T] {
	gather := &Gather[T]{}
	gather.op.init(g, plan.Gather, name, formatOf(c), o)
	return gather
}

// Root returns the id of the root in the current topology.
func (g *Gather[T]) Root() string { return g.op.RootID() }

// Send contributes v to a call in which the root will Receive.
func (g *Gather[T]) Send(ctx context.Context, v T) error {
	return g.op.Call(ctx, member.AwayFromRoot, func() error { return g.op.gather(nil, v, false) })
}

// Receive sets *dst, on the root, to what the others send.
func (g *Gather[T]) Receive(ctx context.Context, dst *[]Part[T]) error {
	return g.op.Call(ctx, member.AtRoot, func() error {
		g.op.Plan(member.AnyLength)
		if err := g.op.expectParts(dst, g.op.RootRank); err != nil {
			return err
		}
		return g.op.run()
	})
}

// Do sets *dst, on the root, to every member's v. Elsewhere dst is not used, and
// may be nil.
func (g *Gather[T]) Do(ctx context.Context, dst *[]Part[T], v T) error {
	return g.op.Call(ctx, member.Alike, func() error { return g.op.gather(dst, v, g.op.IsRoot()) })
}

// An AllGather gives every member all members' values, in rank order. Their
// lengths may differ.
type AllGather[T any] struct{ op operator[T] }

// NewAllGather returns the group's allgather of that name.
func NewAllGather[T any](g *Group, name string, c codec.Codec[T], o ...Option) *AllGather[T] {
	a := &AllGather[T]{}
	a.op.init(g, plan.AllGather, name, formatOf(c), o)
	return a
}

// Do sets *dst to every member's v.
func (a *AllGather[T]) Do(ctx context.Context, dst *[]Part[T], v T) error {
	return a.op.Call(ctx, member.Alike, func() error { return a.op.gather(dst, v, true) })
}

// An AllToAll takes a value from each member to each member. It is the one
// operator that needs a link between every pair.
type AllToAll[T any] struct{ op operator[T] }

// NewAllToAll returns the group's all-to-all of that name.
func NewAllToAll[T any](g *Group, name string, c codec.Codec[T], o ...Option) *AllToAll[T] {
	a := &AllToAll[T]{}
	a.op.init(g, plan.AllToAll, name, formatOf(c), o)
	return a
}

// Do sends byRank[i] to rank i, and sets *dst to what was sent to this member,
// in rank order.
func (a *AllToAll[T]) Do(ctx context.Context, dst *[]Part[T], byRank []T) error {
	return a.op.Call(ctx, member.Alike, func() error {
		if len(byRank) != a.op.Size() {
			return fmt.Errorf("there are %d values for %d members", len(byRank), a.op.Size())
		}
		a.op.Plan(member.AnyLength)
		for rank, v := range byRank {
			if err := a.op.give(rank, v); err != nil {
				return err
			}
		}
		if err := a.op.expectParts(dst, nobody); err != nil {
			return err
		}
		return a.op.run()
	})
}
