package workload

import (
	"context"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/topology"
)

// A workload is a step on n elements.
type workload struct {
	step func(context.Context) error
	// check overwrites the destinations, takes one more step, and counts wrong values.
	check     func(context.Context) (wrong int, err error)
	busFactor float64
}

var workloads = map[string]func(g *groupcomm.Group, n int) workload{
	"allreduce":        allReduce,
	"broadcast-reduce": broadcastReduce,
	"scatter-gather":   scatterGather,
}

// value depends on both rank and index, so that a misplaced one shows. It is
// small, so that sums are exact.
func value(rank, i int) float32 { return float32(i%251 + rank%3) }

func values(rank, n int) []float32 {
	v := make([]float32, n)
	for i := range v {
		v[i] = value(rank, i)
	}
	return v
}

func spoil(v []float32) {
	for i := range v {
		v[i] = -1
	}
}

func countWrong(got []float32, n int, want func(i int) float32) int {
	wrong := max(len(got)-n, n-len(got))
	for i, x := range got[:min(n, len(got))] {
		if x != want(i) {
			wrong++
		}
	}
	return wrong
}

// othersShare is the part of a value that must cross a member's links, each way.
func othersShare(g *groupcomm.Group) float64 { return float64(g.Size()-1) / float64(g.Size()) }

func allReduce(g *groupcomm.Group, n int) workload {
	sum := groupcomm.NewAllReduce(g, "sum", groupcomm.Sum[float32]())
	in, out := values(g.Rank(), n), values(0, n)
	step := func(ctx context.Context) error { return sum.Do(ctx, &out, in) }
	return workload{step, func(ctx context.Context) (int, error) {
		spoil(out)
		err := step(ctx)
		var ranks float32
		for rank := range g.Size() {
			ranks += value(rank, 0)
		}
		return countWrong(out, n, func(i int) float32 { return float32(g.Size())*value(0, i) + ranks }), err
	}, 2 * othersShare(g)}
}

func broadcastReduce(g *groupcomm.Group, n int) workload {
	broadcast := groupcomm.NewBroadcast(g, "values", codec.Slice[float32]())
	sum := groupcomm.NewReduce(g, "sum", groupcomm.Sum[float32]())
	in, out := values(0, n), values(0, n)
	body := func(ctx context.Context) error {
		if err := broadcast.Do(ctx, &in); err != nil {
			return err
		}
		return sum.Do(ctx, &out, in)
	}
	step := func(ctx context.Context) error { return g.Step(ctx, body) }
	return workload{step, func(ctx context.Context) (int, error) {
		if !g.IsLeader() {
			spoil(in)
			err := step(ctx)
			return countWrong(in, n, func(i int) float32 { return value(0, i) }), err
		}
		spoil(out)
		err := step(ctx)
		return countWrong(out, n, func(i int) float32 { return float32(g.Size()) * value(0, i) }), err
	}, 2}
}

func scatterGather(g *groupcomm.Group, n int) workload {
	scatter := groupcomm.NewScatter(g, "shares", codec.Slice[float32]())
	gather := groupcomm.NewGather(g, "parts", codec.Slice[float32]())
	var (
		items, share []float32
		parts        []groupcomm.Part[[]float32]
	)
	if g.IsLeader() {
		// The shares go back to where they came from, as in the MPI program.
		items, parts = values(0, n), make([]groupcomm.Part[[]float32], g.Size())
		for rank := range parts {
			lo, hi := topology.Share(n, g.Size(), rank)
			parts[rank].Value = items[lo:hi:hi]
		}
	}
	body := func(ctx context.Context) error {
		if err := scatter.Do(ctx, &share, items); err != nil {
			return err
		}
		return gather.Do(ctx, &parts, share)
	}
	step := func(ctx context.Context) error { return g.Step(ctx, body) }
	wrongIn := func(got []float32, rank int) int {
		lo, hi := topology.Share(n, g.Size(), rank)
		return countWrong(got, hi-lo, func(i int) float32 { return value(0, lo+i) })
	}
	return workload{step, func(ctx context.Context) (int, error) {
		spoil(share)
		parts = nil
		err := step(ctx)
		wrong := wrongIn(share, g.Rank())
		for rank, part := range parts {
			wrong += wrongIn(part.Value, rank)
		}
		return wrong, err
	}, 2 * othersShare(g)}
}
