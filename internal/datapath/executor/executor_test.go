package executor_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/copse/copse/internal/datapath/executor"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/transport/network"
)

// testWindow replaces the plans' own, so that small values span several.
const testWindow = 256

var noise = func() []byte {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// input returns a rank's i-th input. Callers must not change it.
func input(rank, i, size int) []byte { return noise[rank*1009+i*13:][:size] }

// naive returns a rank's inputs and the outputs due to it, by value number.
// size gives the size of the i-th value wherever sizes may differ.
func naive(spec plan.Spec, members, me int, size func(i int) int) (ins, outs map[int][]byte) {
	ins, outs = map[int][]byte{}, map[int][]byte{}
	apart := func(rank int) bool { return spec.RootApart && rank == spec.Root }
	reduced := func(i int) []byte {
		var joined []byte
		total := make([]byte, size(i))
		for rank := range members {
			switch {
			case apart(rank):
			case spec.Ordered:
				joined = append(joined, input(rank, 0, size(rank))...)
			default:
				for at, v := 0, input(rank, i, size(i)); at < len(v); at += unit {
					order := binary.NativeEndian
					order.PutUint32(total[at:], order.Uint32(total[at:])+order.Uint32(v[at:]))
				}
			}
		}
		if spec.Ordered {
			return joined
		}
		return total
	}
	isRoot := me == spec.Root || !spec.Collective.Rooted()
	switch spec.Collective {
	case plan.Broadcast:
		if v := input(spec.Root, 0, size(0)); isRoot {
			ins[plan.In(0)] = v
		} else {
			outs[plan.Out(0)] = v
		}
	case plan.ReduceToRoot, plan.AllReduce:
		if spec.Ordered && !apart(me) {
			ins[plan.In(0)] = input(me, 0, size(me))
		} else if !apart(me) {
			ins[plan.In(0)] = input(me, 0, size(0))
		}
		if isRoot {
			outs[plan.Out(0)] = reduced(0)
		}
	case plan.Scatter:
		for rank := range members {
			if isRoot && !apart(rank) {
				ins[plan.In(rank)] = input(me, rank, size(rank))
			}
		}
		if !apart(me) {
			outs[plan.Out(0)] = input(spec.Root, me, size(me))
		}
	case plan.Gather, plan.AllGather:
		if !apart(me) {
			ins[plan.In(0)] = input(me, 0, size(me))
		}
		for rank := range members {
			if isRoot && !apart(rank) {
				outs[plan.Out(rank)] = input(rank, 0, size(rank))
			}
		}
	case plan.ReduceScatter:
		for rank := range members {
			ins[plan.In(rank)] = input(me, rank, size(rank))
		}
		outs[plan.Out(0)] = reduced(me)
	case plan.AllToAll:
		for rank := range members {
			ins[plan.In(rank)] = input(me, rank, size(2*me+rank))
			outs[plan.Out(rank)] = input(rank, me, size(2*rank+me))
		}
	}
	return ins, outs
}

func specs(members int) []plan.Spec {
	all := []plan.Spec{
		{Collective: plan.AllReduce},
		{Collective: plan.AllReduce, Large: true},
		{Collective: plan.AllReduce, Ordered: true},
		{Collective: plan.AllGather},
		{Collective: plan.ReduceScatter},
		{Collective: plan.AllToAll},
	}
	for _, spec := range []plan.Spec{
		{Collective: plan.Broadcast},
		{Collective: plan.ReduceToRoot},
		{Collective: plan.ReduceToRoot, Ordered: true},
		{Collective: plan.Scatter},
		{Collective: plan.Gather},
	} {
		spec.Root = members / 2
		all = append(all, spec)
		if spec.RootApart = true; members > 1 {
			all = append(all, spec)
		}
	}
	return all
}

// A trial is one call on every member, compared with the naive result.
type trial struct {
	spec   plan.Spec
	sizes  []int // of the values, in turn
	window int   // 0 keeps the plan's
	known  bool  // outputs have their memory before the call
}

func (tr trial) run(t *testing.T, c *cluster) {
	t.Helper()
	size := func(i int) int { return tr.sizes[i%len(tr.sizes)] }
	plans := make([]*plan.Plan, len(c.members))
	calls := make([]*executor.Call, len(c.members))
	var checks []func()
	for rank := range c.members {
		p := plan.Build(c.group, tr.spec, rank)
		if p.Window != 0 && tr.window != 0 {
			p.Window = tr.window
		}
		s := newStore()
		call := &executor.Call{Values: unknowns(max(p.Values, 2*len(c.members))), Store: s}
		if !tr.spec.Ordered {
			call.Kernel, call.Unit = sum, unit
		}
		ins, outs := naive(tr.spec, len(c.members), rank, size)
		for value, data := range ins {
			own := slices.Clone(data)
			call.Values[value] = known(own)
			checks = append(checks, func() {
				if !bytes.Equal(own, data) {
					t.Fatalf("%+v: rank %d changed its input %d", tr, rank, value/2)
				}
			})
		}
		for value, want := range outs {
			if tr.known {
				s.rooms[value] = bytes.Repeat([]byte{0xee}, len(want))
				call.Values[value] = known(s.rooms[value])
			}
			checks = append(checks, func() {
				if got, ok := s.rooms[value]; !ok || !bytes.Equal(got, want) {
					t.Fatalf("%+v: rank %d has a wrong output %d (%d bytes; want %d)", tr, rank, value/2, len(got), len(want))
				}
			})
		}
		plans[rank], calls[rank] = p, call
	}
	c.runPlans(t, fmt.Sprintf("%+v", tr), plans, calls)
	for _, check := range checks {
		check()
	}
}

func TestCollectivesMatchNaive(t *testing.T) {
	sizes := [][]int{
		{0},
		{unit},
		{testWindow},
		{testWindow + unit, 0, 3 * testWindow, unit, 2*testWindow - unit},
		{4*testWindow - unit, testWindow, 0},
	}
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		// At 19, scatter and gather relay, and a star has hubs of hubs.
		for _, members := range []int{1, 2, 3, 4, 7, 19} {
			t.Run(fmt.Sprint(members), func(t *testing.T) {
				c := newCluster(t, kind, members)
				for _, spec := range specs(members) {
					if members > 7 && spec.Collective == plan.AllToAll {
						continue // its links would need too many descriptors
					}
					for i, s := range sizes {
						trial{spec: spec, sizes: s, window: testWindow, known: i%3 == 1}.run(t, c)
					}
				}
				c.group.MembersPerCore = 4
				for i, s := range sizes {
					trial{spec: allReduce, sizes: s, window: testWindow, known: i%3 == 1}.run(t, c)
				}
			})
		}
	})
}

func TestValuesLargerThanLinksHold(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		c := newCluster(t, kind, 3)
		for _, spec := range specs(3) {
			trial{spec: spec, sizes: []int{600<<10 + unit, 40, 128 << 10}}.run(t, c)
		}
	})
}

func TestEveryMemberLearnsTheLowestNotice(t *testing.T) {
	const members = 11
	c := newCluster(t, network.Auto, members)
	for _, c.group.MembersPerCore = range []int{1, 4} {
		for lowest := range members {
			calls := make([]*executor.Call, members)
			for rank := range calls {
				calls[rank] = sumOf(nil)
				calls[rank].Header.Notice = uint32(5 + (rank+members-lowest)%members)
			}
			c.runAll(t, allReduce, calls)
			for rank, call := range calls {
				if call.Header.Notice != 5 {
					t.Fatalf("crowding %d: rank %d has notice %d, and rank %d had 5", c.group.MembersPerCore, rank, call.Header.Notice, lowest)
				}
			}
		}
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	const members, runs = 3, 20
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		c := newCluster(t, kind, members)
		for _, size := range []int{0, 64, 300 << 10} {
			for _, spec := range []plan.Spec{allReduce, {Collective: plan.AllReduce, Large: true}} {
				start, done := make([]chan bool, members), make(chan error)
				for rank, m := range c.members {
					p, call := plan.Build(c.group, spec, rank), sumOf(input(rank, 0, size))
					start[rank] = make(chan bool)
					go func() {
						for range start[rank] {
							done <- m.Run(t.Context(), p, call)
						}
					}()
				}
				// This counts every goroutine's allocations, after one call to warm up.
				allocs := testing.AllocsPerRun(runs, func() {
					for _, s := range start {
						s <- true
					}
					for range members {
						if err := <-done; err != nil {
							t.Error(err)
						}
					}
				})
				for _, s := range start {
					close(s)
				}
				if allocs != 0 {
					t.Errorf("%+v of %d bytes allocates %v times", spec, size, allocs)
				}
			}
		}
	})
}
