package groupcomm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
)

// large is a length at which a destination is saved only where that is needed.
const large = 20_000

// merging decodes into whatever its destination refers to.
type merging[T any] struct{}

func (merging[T]) Append(buf []byte, v T) ([]byte, error) {
	data, err := json.Marshal(v)
	return append(buf, data...), err
}

func (merging[T]) Decode(data []byte, dst *T) error { return json.Unmarshal(data, dst) }

type tally struct{ Counts map[string]int }

func addTallies(a, b tally) tally {
	a.Counts["n"] += b.Counts["n"]
	return a
}

// variables are those that a body's calls overwrite.
type variables struct {
	Number, Offset       int
	Below                []int
	Tally                tally
	Pointer              *int
	Small, Large, Buffer []int
	Grown, Ranks, Share  []int
	Parts                []groupcomm.Part[[]int]
	Names                []groupcomm.Part[string]
}

func newVariables(rank int) *variables {
	return &variables{
		Number: 1, Offset: 5, Below: oneTo(2), Tally: tally{map[string]int{"n": 1}}, Pointer: new(rank), Small: oneTo(3), Large: oneTo(large), Buffer: oneTo(large),
		Grown: oneTo(1), Ranks: []int{rank, rank}, Share: oneTo(4), Names: make([]groupcomm.Part[string], 4),
		Parts: []groupcomm.Part[[]int]{{From: "a", Value: oneTo(2)}, {From: "b", Value: oneTo(5)}, {From: "c"}},
	}
}

func (v *variables) overwrite(ctx context.Context, g *groupcomm.Group) error {
	vector := groupcomm.NewAllReduce(g, "vector", sum)
	var scratch []int
	return errors.Join(
		groupcomm.NewAllReduce(g, "number", sumOne).Do(ctx, &v.Number, v.Number),
		groupcomm.NewAllReduce(g, "tally", groupcomm.ReduceFunc("add", merging[tally]{}, addTallies)).Do(ctx, &v.Tally, v.Tally),
		groupcomm.NewBroadcast(g, "pointer", merging[*int]{}).Do(ctx, &v.Pointer),
		vector.Do(ctx, &v.Small, slices.Clone(v.Small)),
		vector.Do(ctx, &v.Small, oneTo(2)),
		vector.Do(ctx, &v.Large, slices.Clone(v.Large)),
		vector.Do(ctx, &scratch, v.Buffer),
		vector.Do(ctx, new(v.Buffer[:0]), scratch),
		groupcomm.NewScan(g, "offset", sumOne).Exclusive(ctx, &v.Offset, v.Offset),
		groupcomm.NewScan(g, "below", sum).Exclusive(ctx, &v.Below, []int{8, 9}),
		vector.Do(ctx, &v.Grown, oneTo(9)),
		groupcomm.NewBroadcast(g, "ranks", ints).Do(ctx, &v.Ranks),
		groupcomm.NewScatter(g, "share", ints).Do(ctx, &v.Share, oneTo(9)[3:]),
		groupcomm.NewAllGather(g, "parts", ints).Do(ctx, &v.Parts, []int{7, 7}),
		groupcomm.NewAllGather(g, "names", codec.Gob[string]()).Do(ctx, &v.Names, "name"),
	)
}

func TestARepeatStartsFromTheSameValues(t *testing.T) {
	for name, repeat := range map[string]func(*member, func(context.Context) error) error{
		"Round": func(m *member, body func(context.Context) error) error { return m.Round(m.ctx, body) },
		"Step": func(m *member, body func(context.Context) error) error {
			if err := m.Step(m.ctx, body); !errors.Is(err, groupcomm.ErrTopologyChanged) {
				return err
			}
			m.update()
			return m.Step(m.ctx, body)
		},
	} {
		t.Run(name, func(t *testing.T) {
			runTasks(t, job{Tasks: 3, Min: 2}, func(m *member) {
				m = m.join("g")
				v, attempts := newVariables(m.Rank()), 0
				m.must(repeat(m, func(ctx context.Context) error {
					attempts++
					m.equal(fmt.Sprint("the variables in attempt ", attempts), v, newVariables(m.Rank()))
					return v.overwrite(ctx, m.Group)
				}))
				m.equal("the attempts and results", []int{attempts, v.Number, v.Tally.Counts["n"], v.Large[0], v.Buffer[0]}, []int{2, 2, 2, 2, 4})
			}, groupcommtest.Kill(taskID(2), 1))
		})
	}
}

func TestAFailedStepLeavesTheSharedStateWhole(t *testing.T) {
	type model struct {
		ByName map[string][]int
		Wide   [][]int
		Counts map[string]*int
		Plain  []int
	}
	build := func() model {
		return model{map[string][]int{"a": oneTo(large)}, append(make([][]int, 1000), oneTo(large)), map[string]*int{"a": new(1)}, oneTo(large)}
	}
	errLate := errors.New("a late error")
	runTasks(t, job{Tasks: 1}, func(m *member) {
		s := build()
		m = m.join("g", task.Share(&s, codec.Gob[model]()))
		vector, scalar := groupcomm.NewAllReduce(m.Group, "vector", sum), groupcomm.NewAllReduce(m.Group, "scalar", sumOne)
		body := func(ctx context.Context) error {
			m.must(vector.Do(ctx, new(s.ByName["a"][:0]), make([]int, large)))
			m.must(vector.Do(ctx, new(s.Wide[1000]), make([]int, large-1)))
			m.must(scalar.Do(ctx, s.Counts["a"], 7))
			return errLate
		}
		m.fails(m.Round(m.ctx, body), errLate)
		m.equal("the state after a Round", s, build())

		m.update()
		m.must(m.Barrier(m.ctx))
		m.fails(m.Step(m.ctx, func(ctx context.Context) error {
			m.must(vector.Do(ctx, new(s.Plain[:0]), make([]int, large)))
			return body(ctx)
		}), errLate)
		m.equal("the state after a later Step", s, build())
		m.goesOn(1)
	})
}

func TestAFailedLoneCallLeavesTheSharedStateWhole(t *testing.T) {
	runTasks(t, job{Tasks: 2}, func(m *member) {
		state := [][]int{oneTo(large), oneTo(large)}
		m = m.join("g", task.Share(&state, codec.Gob[[][]int]()))
		m.must(m.Barrier(m.ctx))
		// The parts overlap, which is found only once they are written.
		parts := []groupcomm.Part[[]int]{{Value: state[0][:0]}, {Value: state[0][:0]}}
		m.fails(groupcomm.NewAllGather(m.Group, "x", ints).Do(m.ctx, &parts, make([]int, large)), nil, "share memory")
		m.equal("the state", state[0], oneTo(large))
		m.goesOn(2)
	})
}
