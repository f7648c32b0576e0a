package groupcomm_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"unsafe"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/topology"
)

func addInto[E codec.Number](into, from []E) {
	for i, x := range from {
		into[i] += x
	}
}

func addSlices[E codec.Number](a, b []E) []E {
	addInto(a, b)
	return a
}

type sample struct {
	Name        string
	Left, Right []int
	ByName      map[string][]int
}

func sampleOf(rank int) sample {
	numbers := func(first int) []int {
		s := make([]int, 100)
		for i := range s {
			s[i] = first + i
		}
		return s
	}
	name := fmt.Sprint(rank)
	return sample{name, numbers(1000 * rank), numbers(-1000 * rank), map[string][]int{name: numbers(rank)}}
}

// These are associative, and each leaves its result in another relation to its operands' memory.
var sampleFolds = map[string]func(a, b sample) sample{
	"in place":     func(a, b sample) sample { addInto(a.Left, b.Left); return a },
	"the right":    func(_, b sample) sample { return b },
	"half of each": func(a, b sample) sample { a.Right = b.Right; return a },
	"shifted":      func(a, b sample) sample { a.Name += "........" + b.Name; return a },
	"grown":        func(a, b sample) sample { a.Left = append(a.Left, b.Left...); return a },
	"shortened":    func(a, b sample) sample { a.Left = a.Left[len(a.Left)-50:]; a.Right = b.Right[:50]; return a },
	"merged": func(a, b sample) sample {
		maps.Copy(a.ByName, b.ByName)
		return a
	},
}

func TestReduceFuncMayReturnAnyMemory(t *testing.T) {
	for _, shape := range []topology.Shape{{}, {Flat: true}} {
		run(t, shaped(7, shape, "tcp"), func(m *member) {
			for _, name := range slices.Sorted(maps.Keys(sampleFolds)) {
				f := sampleFolds[name]
				upTo := func(last int) sample {
					result := sampleOf(0)
					for rank := range last {
						result = f(result, sampleOf(rank+1))
					}
					return result
				}
				r, mine := groupcomm.ReduceFunc(name, codec.Binary[sample](), f), sampleOf(m.Rank())
				var all, atRoot, prefix sample
				m.must(groupcomm.NewAllReduce(m.Group, "x", r).Do(m.ctx, &all, mine))
				m.must(groupcomm.NewReduce(m.Group, "x", r, groupcomm.Root(taskID(3))).Do(m.ctx, &atRoot, mine))
				m.must(groupcomm.NewScan(m.Group, "x", r).Do(m.ctx, &prefix, mine))
				// Later calls have reused the buffers, which must not show in earlier results.
				m.equal(name+": allreduce", all, upTo(6))
				m.equal(name+": scan", prefix, upTo(m.Rank()))
				m.equal(name+": the input", mine, sampleOf(m.Rank()))
				if m.Rank() == 3 {
					m.equal(name+": reduce", atRoot, upTo(6))
				}
			}
		})
	}
}

func TestReduceFuncCannotChangeAnInput(t *testing.T) {
	r := groupcomm.ReduceFunc("spoil", ints, func(a, b []int) []int {
		addInto(a, b)
		clear(b)
		return a
	})
	run(t, job{Tasks: 4}, func(m *member) {
		var got []int
		mine := []int{1, 2}
		m.must(groupcomm.NewReduce(m.Group, "x", r, groupcomm.Root(taskID(1))).Do(m.ctx, &got, mine))
		m.must(groupcomm.NewAllReduce(m.Group, "x", r).Do(m.ctx, &got, mine))
		m.equal("the sum and the input", [][]int{got, mine}, [][]int{{4, 8}, {1, 2}})
	})
}

// A destination of the input's length is where a fold starts, whatever the result's length will be.
func TestFoldsInTheDestinationAreUndone(t *testing.T) {
	errRepeat := errors.New("undo it")
	for _, c := range []struct {
		f    func(a, b []int) []int
		want []int
	}{
		{addSlices[int], []int{4, 8}},
		{func(a, b []int) []int { return append(a, b...) }, []int{1, 2, 1, 2, 1, 2, 1, 2}},
		{func(a, _ []int) []int { return a[len(a)-1:] }, []int{2}},
	} {
		run(t, job{Tasks: 4}, func(m *member) {
			op := groupcomm.NewAllReduce(m.Group, "x", groupcomm.ReduceFunc("f", ints, c.f))
			memory := []int{7, 8, 9, 9, 9, 9, 9, 9}
			got := memory[:2]
			m.fails(m.Round(m.ctx, func(ctx context.Context) error {
				return errors.Join(op.Do(ctx, &got, []int{1, 2}), m.Barrier(ctx), errRepeat)
			}), nil, "undo it")
			m.equal("the destination and its memory", [][]int{got, memory}, [][]int{{7, 8}, {7, 8, 9, 9, 9, 9, 9, 9}})
			m.update()
			m.must(op.Do(m.ctx, &got, []int{1, 2}))
			m.equal("the result", got, c.want)
		})
	}
}

func TestMembersAgreeEvenIfTheirFunctionsWouldNot(t *testing.T) {
	run(t, job{Tasks: 4}, func(m *member) {
		r := groupcomm.ReduceFunc("signed", ints, func(a, b []int) []int { return append(append(a, m.Rank()), b...) })
		var got []int
		m.must(groupcomm.NewAllReduce(m.Group, "x", r).Do(m.ctx, &got, nil))
		leaders := slices.Clone(got)
		m.must(groupcomm.NewBroadcast(m.Group, "y", ints).Do(m.ctx, &leaders))
		m.equal("the number of folds", len(got), 3)
		m.equal("the ranks that folded", got, leaders)
	})
}

// counting is a codec that counts its encodings.
type counting struct {
	codec.Codec[[]int]
	encodings *int
}

func (c counting) Append(buf []byte, v []int) ([]byte, error) {
	*c.encodings++
	return c.Codec.Append(buf, v)
}

func TestARunOfFoldsIsEncodedOnce(t *testing.T) {
	run(t, job{Tasks: 4}, func(m *member) {
		var encodings int
		var got []int
		r := groupcomm.ReduceFunc[[]int]("add", counting{ints, &encodings}, addSlices)
		m.must(groupcomm.NewAllReduce(m.Group, "x", r).Do(m.ctx, &got, []int{1}))
		m.equal("the sum", got, []int{4})
		m.equal("encodings, with the input's", encodings, []int{2, 1, 2, 1}[m.Rank()])
	})
}

func TestAPanicLeavesNothingOfItsRunBehind(t *testing.T) {
	run(t, job{Tasks: 4}, func(m *member) {
		op := groupcomm.NewAllReduce(m.Group, "x", groupcomm.ReduceFunc("add", ints, func(a, b []int) []int {
			if a[0] == 200 {
				panic("in the second fold")
			}
			return addSlices(a, b)
		}))
		var got []int
		m.fails(m.Step(m.ctx, func(ctx context.Context) error { return op.Do(ctx, &got, []int{100}) }), nil, "in the second fold")
		m.update()
		m.must(op.Do(m.ctx, &got, []int{1}))
		m.equal("the sum", got, []int{4})
	})
}

func TestElementwiseGetsAlignedSlices(t *testing.T) {
	r := groupcomm.Elementwise("add", func(into, from []int) {
		if address := uintptr(unsafe.Pointer(&from[0])); address%unsafe.Alignof(from[0]) != 0 {
			t.Errorf("from is at %#x", address)
		}
		addInto(into, from)
	})
	run(t, job{Tasks: 2, Link: "tcp"}, func(m *member) {
		odd, op := groupcomm.NewGather(m.Group, "odd", codec.Slice[byte]()), groupcomm.NewReduce(m.Group, "x", r)
		// Whenever the two frames arrive in one read, the first shifts the second.
		for range 200 {
			var got []int
			m.must(m.Step(m.ctx, func(ctx context.Context) error {
				return errors.Join(odd.Do(ctx, new([]groupcomm.Part[[]byte]), []byte{1}), op.Do(ctx, &got, []int{1, 2}))
			}))
			if m.IsLeader() {
				m.equal("the sum", got, []int{2, 4})
			}
		}
	})
}

func TestElementwiseIsChecked(t *testing.T) {
	run(t, job{Tasks: 2}, func(m *member) {
		do := func(name string, f func(into, from []int)) error {
			return groupcomm.NewAllReduce(m.Group, "x", groupcomm.Elementwise(name, f)).Do(m.ctx, new([]int), []int{1})
		}
		m.fails(do("add", nil), nil, "function is nil")
		m.update()
		m.fails(do("add", func(_, _ []int) { panic("no sum") }), nil, "no sum")
		m.update()
		m.fails(do(m.id, addInto), groupcomm.ErrMismatch, `Elementwise "task-0000"`, `Elementwise "task-0001"`)
	})
}

func TestReduceFuncMayReturnScratchMemory(t *testing.T) {
	for _, c := range []codec.Codec[[]int]{ints, codec.Binary[[]int](), codec.Gob[[]int]()} {
		run(t, shaped(5, topology.Shape{Flat: true}, "tcp"), func(m *member) {
			scratch := make([]int, 500)
			r := groupcomm.ReduceFunc("add", c, func(a, b []int) []int {
				clear(scratch)
				addInto(scratch, a)
				return addSlices(scratch, b)
			})
			ones, want := slices.Repeat([]int{1}, len(scratch)), slices.Repeat([]int{m.Size()}, len(scratch))
			var got []int
			m.must(groupcomm.NewReduce(m.Group, "x", r).Do(m.ctx, &got, ones))
			if m.IsLeader() {
				m.equal("the sum at the root", got, want)
			}
			m.must(groupcomm.NewAllReduce(m.Group, "y", r).Do(m.ctx, &got, ones))
			m.equal("the sum", got, want)
		})
	}
}
