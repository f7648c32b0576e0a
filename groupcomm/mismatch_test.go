package groupcomm_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
)

// A call is something that a member does with its group.
type call func(ctx context.Context, g *groupcomm.Group) error

func barrier(ctx context.Context, g *groupcomm.Group) error { return g.Barrier(ctx) }

func allReduce[T any](name string, r groupcomm.Reducer[T], v T) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return groupcomm.NewAllReduce(g, name, r).Do(ctx, new(T), v)
	}
}

func sumOf(length int) call { return allReduce("x", sum, make([]int, length)) }

func reduceScatter(length int) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return groupcomm.NewReduceScatter(g, "x", sum).Do(ctx, new([]int), make([]int, length))
	}
}

func scan(length int) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return groupcomm.NewScan(g, "x", sum).Do(ctx, new([]int), make([]int, length))
	}
}

func exclusiveScan(length int) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return groupcomm.NewScan(g, "x", sum).Exclusive(ctx, new([]int), make([]int, length))
	}
}

func reduceDo(length int, o ...groupcomm.Option) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return groupcomm.NewReduce(g, "x", sum, o...).Do(ctx, new([]int), make([]int, length))
	}
}

// reduceApart and broadcastApart call Send or Receive, whichever is due.
func reduceApart(length int, o ...groupcomm.Option) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		op := groupcomm.NewReduce(g, "x", sum, o...)
		if op.Root() == taskID(g.Rank()) {
			return op.Receive(ctx, new([]int))
		}
		return op.Send(ctx, make([]int, length))
	}
}

func broadcastApart(length int, o ...groupcomm.Option) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		op := groupcomm.NewBroadcast(g, "x", ints, o...)
		if op.Root() == taskID(g.Rank()) {
			return op.Send(ctx, make([]int, length))
		}
		return op.Receive(ctx, new([]int))
	}
}

func broadcastDo[T any](c codec.Codec[T], v T, o ...groupcomm.Option) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		v := v
		return groupcomm.NewBroadcast(g, "x", c, o...).Do(ctx, &v)
	}
}

func allGather[T any](c codec.Codec[T], v T) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return groupcomm.NewAllGather(g, "x", c).Do(ctx, new([]groupcomm.Part[T]), v)
	}
}

func step(calls ...call) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return g.Step(ctx, func(ctx context.Context) error {
			for _, c := range calls {
				if err := c(ctx, g); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func updateTwice(ctx context.Context, g *groupcomm.Group) (err error) {
	for range 3 { // Join stands in for the first
		if _, err = g.UpdateTopology(ctx); err != nil {
			break
		}
	}
	return err
}

func concatenation(name string) groupcomm.Reducer[string] {
	return groupcomm.ReduceFunc(name, codec.Gob[string](), func(a, b string) string { return a + b })
}

// The types of these two have the same names, as if one member had been built from other source.
func narrowTypes() (fields, elements call) {
	type number int32
	type record struct{ A number }
	return broadcastDo(codec.Binary[record](), record{}), broadcastDo(codec.Slice[number](), []number{1})
}

func wideTypes() (fields, elements call) {
	type number float64
	type record struct{ A, B number }
	return broadcastDo(codec.Binary[record](), record{}), broadcastDo(codec.Slice[number](), []number{1})
}

func TestMismatch(t *testing.T) {
	const large = 100_000
	first, last := taskID(0), taskID(2)
	many := slices.Repeat([]call{sumOf(1)}, 200)
	narrowFields, narrowElements := narrowTypes()
	wideFields, wideElements := wideTypes()
	// Where nobody sends, it takes a second for the driver to be asked; so many run at once.
	// All of them would be more gossip than one process can answer in time.
	turns := make(chan struct{}, 10)
	var running sync.WaitGroup
	defer running.Wait()
	for name, c := range map[string]struct {
		usual, odd call
		// values are what the error must show of the two calls.
		values [2]string
	}{
		"length":                  {sumOf(30), sumOf(41), [2]string{" 30 at", " 41 at"}},
		"length, empty":           {sumOf(30), sumOf(0), [2]string{" 30 at", " 0 at"}},
		"length, large":           {sumOf(large), sumOf(large + 1), [2]string{"100000", "100001"}},
		"length, small and large": {sumOf(30), sumOf(large), [2]string{" 30 at", "100000"}},
		"length in Reduce.Do":     {reduceDo(30), reduceDo(41), [2]string{" 30 at", " 41 at"}},
		"length in Reduce.Send":   {reduceApart(30), reduceApart(41), [2]string{" 30 at", " 41 at"}},
		"length in an empty Send": {reduceApart(large), reduceApart(0), [2]string{"100000", " 0 at"}},
		"length in ReduceScatter": {reduceScatter(30), reduceScatter(31), [2]string{" 30 at", " 31 at"}},
		"length in Scan.Do":       {scan(30), scan(41), [2]string{" 30 at", " 41 at"}},
		"length in Exclusive":     {exclusiveScan(large), exclusiveScan(0), [2]string{"100000", " 0 at"}},
		"Do and Exclusive":        {scan(1), exclusiveScan(1), [2]string{` scan "x"`, `exclusive scan "x"`}},
		"element type":            {allReduce("x", groupcomm.Sum[int32](), []int32{1}), allReduce("x", groupcomm.Sum[float32](), []float32{1}), [2]string{"[]int32", "[]float32"}},
		"scalar and slice":        {sumOf(1), allReduce("x", sumOne, 1), [2]string{"[]int at", "one element of []int"}},
		"encoded type":            {broadcastDo(codec.Gob[int](), 1), broadcastDo(codec.Gob[string](), ""), [2]string{"int as gob", "string as gob"}},
		"fields under one name":   {narrowFields, wideFields, [2]string{"record as binary (structure 919917a686644b)", "(structure d4677144ca8427)"}},
		"elements under one name": {narrowElements, wideElements, [2]string{"number (int32)", "number (float64)"}},
		"codec":                   {allGather(codec.Gob[int](), 1), allGather(codec.JSON[int](), 1), [2]string{"as gob", "as json"}},
		"reducer":                 {sumOf(1), allReduce("x", groupcomm.Max[int](), []int{1}), [2]string{"Sum", "Max"}},
		"reduce function":         {allReduce("x", concatenation("f"), ""), allReduce("x", concatenation("g"), ""), [2]string{`"f"`, `"g"`}},
		"operator's name":         {sumOf(1), allReduce("y", sum, []int{1}), [2]string{`allreduce "x"`, `allreduce "y"`}},
		"operator's kind":         {sumOf(1), allGather(ints, []int{1}), [2]string{`allreduce "x"`, `allgather "x"`}},
		"barrier":                 {sumOf(0), barrier, [2]string{"allreduce", "Barrier"}},
		"form":                    {reduceDo(1), reduceApart(1), [2]string{"Do at", "Send and Receive at"}},
		"root":                    {reduceDo(1), reduceDo(1, groupcomm.Root(last)), [2]string{first + " at", last + " at"}},
		"all Send a broadcast":    {broadcastApart(large), broadcastApart(large, groupcomm.Root(last)), [2]string{first + " at", last + " at"}},
		"all Receive a broadcast": {broadcastApart(1, groupcomm.Root(last)), broadcastApart(1), [2]string{first + " at", last + " at"}},
		"all Send a reduce":       {reduceApart(large, groupcomm.Root(last)), reduceApart(large), [2]string{first + " at", last + " at"}},
		"two Receive a reduce":    {reduceApart(1), reduceApart(1, groupcomm.Root(last)), [2]string{first + " at", last + " at"}},
		"inside and outside":      {sumOf(1), step(sumOf(1)), [2]string{"inside a Step", "outside one"}},
		"a skipped call":          {step(broadcastApart(1), sumOf(1)), step(sumOf(1)), [2]string{"broadcast", "allreduce"}},
		"a skipped last call":     {step(sumOf(1), broadcastApart(1)), step(sumOf(1)), [2]string{"broadcast", "the end of the step"}},
		"an extra call":           {step(), step(reduceApart(1)), [2]string{`reduce "x"`, "the end of the step"}},
		"swapped calls":           {step(broadcastApart(1), reduceApart(1)), step(reduceApart(1), broadcastApart(1)), [2]string{`broadcast "x"`, `reduce "x"`}},
		"late in a long step":     {step(append(many[:200:200], sumOf(30))...), step(append(many[:200:200], sumOf(41))...), [2]string{" 30 at", " 41 at"}},
		"an update":               {sumOf(1), updateTwice, [2]string{"allreduce", "UpdateTopology"}},
	} {
		for _, link := range links() {
			turns <- struct{}{}
			running.Go(func() {
				defer func() { <-turns }()
				t.Run(name+" "+link, func(t *testing.T) {
					var texts [3]string
					run(t, job{Tasks: 3, Link: link}, func(m *member) {
						mine := c.usual
						if m.id == last {
							mine = c.odd
						}
						err := mine(m.ctx, m.Group)
						m.fails(err, groupcomm.ErrMismatch, last, c.values[0], c.values[1])
						if e, ok := errors.AsType[*groupcomm.Error](err); !ok || e.Group != "g" || len(e.Tasks) != 2 || !slices.Contains(e.Tasks, last) {
							t.Errorf("the details are %#v", e)
						}
						texts[m.Rank()] = fmt.Sprint(err)
						m.goesOn(3)
					})
					if texts[0] != texts[1] || texts[0] != texts[2] {
						t.Errorf("the members' errors differ: %q", texts)
					}
				})
			})
		}
	}
}

func TestWrongRole(t *testing.T) {
	run(t, job{Tasks: 2}, func(m *member) {
		broadcast, reduce := groupcomm.NewBroadcast(m.Group, "x", ints), groupcomm.NewReduce(m.Group, "x", sum)
		scatter, gather := groupcomm.NewScatter(m.Group, "x", ints), groupcomm.NewGather(m.Group, "x", ints)
		wrong := func(err error, rank int, called, due string) {
			m.fails(err, groupcomm.ErrWrongRole, taskID(rank)+" called "+called, "must call "+due)
			m.goesOn(2)
		}
		wrong(broadcast.Send(m.ctx, nil), 1, "Send on broadcast", "Receive")
		wrong(broadcast.Receive(m.ctx, new([]int)), 0, "Receive on broadcast", "Send")
		wrong(scatter.Send(m.ctx, nil), 1, "Send on scatter", "Receive")
		wrong(scatter.Receive(m.ctx, new([]int)), 0, "Receive on scatter", "Send")
		wrong(reduce.Send(m.ctx, nil), 0, "Send on reduce", "Receive")
		wrong(reduce.Receive(m.ctx, new([]int)), 1, "Receive on reduce", "Send")
		wrong(gather.Send(m.ctx, nil), 0, "Send on gather", "Receive")
		wrong(gather.Receive(m.ctx, new([]groupcomm.Part[[]int])), 1, "Receive on gather", "Send")
	})
}
