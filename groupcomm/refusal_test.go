package groupcomm_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/driver"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

func scatterSend(o ...groupcomm.ScatterOption) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return groupcomm.NewScatter(g, "x", ints).Send(ctx, oneTo(8), o...)
	}
}

func inPlace[T any](r groupcomm.Reducer[T], v T) call {
	return func(ctx context.Context, g *groupcomm.Group) error {
		return groupcomm.NewAllReduce(g, "x", r).Do(ctx, &v, v)
	}
}

func keepFirst[T any]() groupcomm.Reducer[T] {
	return groupcomm.ReduceFunc("first", codec.Gob[T](), func(a, _ T) T { return a })
}

// refuses checks that a call by the leader fails with its own error, and aborts
// the others' call. It waits for the abort, so that the two cannot mismatch.
func (m *member) refuses(c call, phrase string) {
	m.t.Helper()
	if m.IsLeader() {
		err := c(m.ctx, m.Group)
		if m.fails(err, nil, phrase); errors.Is(err, groupcomm.ErrAborted) {
			m.t.Errorf("%q should be the task's own error", err)
		}
	} else {
		m.fails(m.Step(m.ctx, untilLost), groupcomm.ErrAborted, taskID(0), phrase)
	}
	m.update()
}

func untilLost(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRefusedCalls(t *testing.T) {
	type hidden struct{ Shown, hidden int }
	type parts = []groupcomm.Part[[]int]
	const overlap = "the destination overlaps the input"
	one, two := taskID(1), taskID(2)
	cases := []struct {
		call   call
		phrase string
	}{
		{allReduce("", sum, nil), "name is empty"},
		{allReduce(strings.Repeat("n", 129), sum, nil), "129 bytes, and the limit is 128"},
		{allReduce("a\nb", sum, nil), "cannot be printed"},
		{allReduce("x", groupcomm.Reducer[int]{}, 0), "zero Reducer"},
		{allReduce("x", groupcomm.Scalar(groupcomm.Reducer[[]int]{}), 0), "zero Reducer"},
		{allReduce("x", groupcomm.ReduceFunc("f", ints, nil), nil), "function is nil"},
		{allGather[int](nil, 0), "codec is nil"},
		{allGather(codec.Gob[hidden](), hidden{1, 2}), "hidden"},
		{func(ctx context.Context, g *groupcomm.Group) error {
			return groupcomm.NewAllReduce(g, "x", sum, groupcomm.Root(one)).Do(ctx, new([]int), nil)
		}, "has no use for one"},
		{func(ctx context.Context, g *groupcomm.Group) error {
			return groupcomm.NewReduceScatter(g, "x", keepFirst[[]int]()).Do(ctx, new([]int), nil)
		}, "element by element"},
		{func(ctx context.Context, g *groupcomm.Group) error {
			return groupcomm.NewAllToAll(g, "x", ints).Do(ctx, new(parts), make([][]int, 2))
		}, "2 values for 3 members"},
		{func(ctx context.Context, g *groupcomm.Group) error {
			return groupcomm.NewAllReduce(g, "x", sum).Do(ctx, nil, nil)
		}, "destination is nil"},
		{func(ctx context.Context, g *groupcomm.Group) error {
			return groupcomm.NewGather(g, "x", ints).Do(ctx, nil, nil)
		}, "destination is nil"},
		{func(ctx context.Context, g *groupcomm.Group) error {
			return groupcomm.NewBroadcast(g, "x", ints).Do(ctx, nil)
		}, "destination is nil"},
		{func(ctx context.Context, g *groupcomm.Group) error {
			return groupcomm.NewScan(g, "x", sum).Exclusive(ctx, nil, nil)
		}, "destination is nil"},

		{scatterSend(groupcomm.Counts()), "0 counts for 2 receivers"},
		{scatterSend(groupcomm.Counts(2, 3, 3)), "3 counts for 2 receivers"},
		{scatterSend(groupcomm.Counts(3, 4)), "add up to 7, and there are 8"},
		{scatterSend(groupcomm.Counts(-1, 9)), "a count is -1"},
		{scatterSend(groupcomm.Order(one)), "leaves out " + two},
		{scatterSend(groupcomm.Order(one, one)), one + " twice"},
		{scatterSend(groupcomm.Order(one, "stranger")), `"stranger", which is not a member`},
		{scatterSend(groupcomm.Order(taskID(0), one, two)), "lists the root"},

		{inPlace(sum, oneTo(3)), overlap},
		{inPlace(keepFirst[[]string](), []string{"a"}), overlap},
		{inPlace(keepFirst[map[string]int](), map[string]int{"a": 1}), overlap},
		{inPlace(keepFirst[*int](), new(1)), overlap},
		{func(ctx context.Context, g *groupcomm.Group) error {
			v := oneTo(8)
			return groupcomm.NewAllReduce(g, "x", sum).Do(ctx, new(v[:0]), v[3:7]) // only its capacity overlaps
		}, overlap},
		{func(ctx context.Context, g *groupcomm.Group) error {
			v := oneTo(8)
			return groupcomm.NewReduceScatter(g, "x", sum).Do(ctx, new(v[5:]), v)
		}, overlap},
		{func(ctx context.Context, g *groupcomm.Group) error {
			v := oneTo(8)
			return groupcomm.NewScatter(g, "x", ints).Do(ctx, &v, v, groupcomm.Counts(0, 4, 4))
		}, overlap},
		{func(ctx context.Context, g *groupcomm.Group) error {
			v := []string{"a", "b", "c"}
			return groupcomm.NewScatter(g, "x", codec.Gob[[]string]()).Do(ctx, &v, v)
		}, overlap},
		{func(ctx context.Context, g *groupcomm.Group) error {
			dst := parts{{}, {Value: oneTo(3)}}
			return groupcomm.NewAllGather(g, "x", ints).Do(ctx, &dst, dst[1].Value)
		}, overlap},
		{func(ctx context.Context, g *groupcomm.Group) error {
			v := oneTo(3)
			return groupcomm.NewScan(g, "x", sum).Exclusive(ctx, &v, v) // rank 0 would lose its input
		}, overlap},

		{step(step()), "inside a Step"},
		{step(updateTwice), "inside a Step"},
		{step(func(ctx context.Context, g *groupcomm.Group) error { return g.Round(ctx, g.Barrier) }), "inside a Step"},
	}
	run(t, job{Tasks: 3}, func(m *member) {
		for _, c := range cases {
			m.refuses(c.call, c.phrase)
		}
		m.must(allReduce(strings.Repeat("n", 128), sum, nil)(m.ctx, m.Group))
	})
}

func TestRootAloneCannotCoordinate(t *testing.T) {
	run(t, job{Tasks: 1}, func(m *member) {
		m.refuses(reduceApart(1), "nothing to reduce")
		m.refuses(scatterSend(), "nobody to take the items")
	})
}

func TestPartsThatShareMemoryAreRefused(t *testing.T) {
	run(t, job{Tasks: 2}, func(m *member) {
		buffer := make([]int, 4)
		dst := []groupcomm.Part[[]int]{{Value: buffer[:0]}, {Value: buffer[2:2]}}
		op := groupcomm.NewAllGather(m.Group, "x", ints)
		m.must(op.Do(m.ctx, &dst, oneTo(2)))
		m.equal("the parts, side by side", buffer, []int{1, 2, 1, 2})
		m.fails(op.Do(m.ctx, &dst, oneTo(3)[:3-m.Rank()]), nil, "two parts of the destination share memory")
	})
}

func TestDestinationInSharedStateIsRefused(t *testing.T) {
	type model struct {
		Count   int
		Weights []int
		Layers  []*struct{ Bias []int }
		Parts   []groupcomm.Part[[]int]
	}
	runTasks(t, job{Tasks: 2}, func(m *member) {
		s := model{Weights: oneTo(4), Layers: []*struct{ Bias []int }{{oneTo(4)}}}
		m = m.join("g", task.Share(&s, codec.Gob[model]()))
		g := m.Group
		vector, scalar := groupcomm.NewAllReduce(g, "vector", sum), groupcomm.NewAllReduce(g, "scalar", sumOne)
		for _, body := range []func(context.Context) error{
			func(ctx context.Context) error { return scalar.Do(ctx, &s.Count, 1) },
			func(ctx context.Context) error { return scalar.Do(ctx, &s.Weights[2], 1) },
			func(ctx context.Context) error { return vector.Do(ctx, &s.Weights, []int{9}) },
			func(ctx context.Context) error { return vector.Do(ctx, new(s.Weights), []int{9}) },
			func(ctx context.Context) error { return vector.Do(ctx, new(s.Layers[0].Bias), []int{9}) },
			func(ctx context.Context) error { return groupcomm.NewAllGather(g, "x", ints).Do(ctx, &s.Parts, nil) },
			func(ctx context.Context) error { return groupcomm.NewBroadcast(g, "x", codec.Gob[model]()).Do(ctx, &s) },
		} {
			m.refuses(func(ctx context.Context, g *groupcomm.Group) error { return g.Step(ctx, body) }, "part of the shared state")
		}
		m.equal("the state", []any{s.Count, s.Weights, s.Layers[0].Bias}, []any{0, oneTo(4), oneTo(4)})

		// Swapping buffers after the commit is how a loop avoids copying.
		var next []int
		for range 3 {
			m.must(g.Round(m.ctx, func(ctx context.Context) error { return vector.Do(ctx, &next, s.Weights) }))
			s.Weights, next = next, s.Weights
		}
		m.equal("the weights", s.Weights, []int{8, 16, 24, 32})
	})
}

// A stalling codec holds a call up for as long as meanwhile runs.
type stalling struct {
	codec.Codec[int]
	meanwhile func()
}

func (s stalling) Append(buf []byte, v int) ([]byte, error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.meanwhile()
	}()
	<-done
	return s.Codec.Append(buf, v)
}

func leaveACallRunning(ctx context.Context, g *groupcomm.Group) error {
	begun := make(chan struct{})
	stalled := allGather[int](stalling{codec.Gob[int](), func() {
		close(begun)
		<-ctx.Done()
	}}, 0)
	go func() { _ = stalled(ctx, g) }()
	<-begun
	return nil
}

func TestOverlappingCallsAreRefused(t *testing.T) {
	const phrase = "two calls on one group overlap"
	run(t, job{Tasks: 2}, func(m *member) {
		for _, second := range []call{sumOf(1), barrier, step(), updateTwice} {
			first := allGather[int](stalling{codec.Gob[int](), func() { m.fails(second(m.ctx, m.Group), nil, phrase) }}, 0)
			m.refuses(first, phrase)
			m.refuses(step(first), phrase)
		}
		m.refuses(step(leaveACallRunning), phrase)
	})
}

func TestRefusedJoins(t *testing.T) {
	runTasks(t, job{Tasks: 2, Groups: []driver.Group{{Name: "g"}, {Name: "private", Members: []string{taskID(1)}}}}, func(m *member) {
		if m.join("g"); m.task.ID() == taskID(1) {
			m.join("private")
			return
		}
		for _, c := range [][2]string{
			{"", "name is empty"},
			{strings.Repeat("n", 129), "129 bytes, and the limit is 128"},
			{"g", "already"},
			{"other", "declare"},
			{"private", taskID(0)},
		} {
			_, err := m.task.Join(m.ctx, c[0])
			m.fails(err, nil, c[1])
		}
	})
}
