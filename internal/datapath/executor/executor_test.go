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

// naive returns a rank's inputs and the outputs that its contract is due, by value
// number. size gives the i-th of the sizes that values may have.
func naive(spec plan.Spec, members, me int, size func(i int) int) (ins, outs map[int][]byte) {
	ins, outs = map[int][]byte{}, map[int][]byte{}
	contract := plan.ContractOf(spec, members, me)
	inputOf := func(rank, i int) []byte {
		if contract.ElementWise {
			return input(rank, i, size(i))
		}
		return input(rank, i, size(rank+2*i))
	}
	for _, i := range contract.Inputs {
		ins[plan.In(i)] = inputOf(me, i)
	}
	for i, sources := range contract.Outputs {
		result := slices.Clone(inputOf(sources[0].Rank, sources[0].Input))
		for _, s := range sources[1:] {
			v := inputOf(s.Rank, s.Input)
			if spec.Ordered {
				result = append(result, v...)
				continue
			}
			for at, order := 0, binary.NativeEndian; at < len(v); at += unit {
				order.PutUint32(result[at:], order.Uint32(result[at:])+order.Uint32(v[at:]))
			}
		}
		outs[plan.Out(i)] = result
	}
	return ins, outs
}

// specs lists every form of every collective, with one root.
func specs(members int) []plan.Spec {
	return slices.DeleteFunc(plan.Specs(members), func(s plan.Spec) bool { return s.Collective.Rooted() && s.Root != members/2 })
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
		call := &executor.Call{Values: executor.Unknowns(max(p.Values, 2*len(c.members))), Store: s}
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
		// At 19, scatter and gather relay, and a star has two levels.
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

func TestPlansForSharedMemory(t *testing.T) {
	for _, members := range []int{5, 11} {
		c := newCluster(t, network.Auto, members)
		c.group.SharesMemory = true
		for _, collective := range []plan.Collective{plan.Broadcast, plan.AllGather} {
			trial{spec: plan.Spec{Collective: collective}, sizes: []int{1500<<10 + unit, 40, 20 << 10, 0}}.run(t, c)
			c.nextVersion()
		}
	}
}

func TestCollectivesOnTheWaitsOfSeparateProcesses(t *testing.T) {
	const members = 4
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		c := newCluster(t, kind, members)
		for _, m := range c.members {
			m.links.alone = true
		}
		// With a core each they spin first. With fewer they yield at once, and move between cores.
		for _, c.cores = range []int{members, 1} {
			c.nextVersion()
			for _, spec := range specs(members) {
				trial{spec: spec, sizes: []int{600<<10 + unit, 40}}.run(t, c)
			}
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
					t.Fatalf("%d on a core: rank %d has notice %d, and rank %d had 5", c.group.MembersPerCore, rank, call.Header.Notice, lowest)
				}
			}
		}
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	const members, runs = 3, 20
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		c := newCluster(t, kind, members)
		c.members[0].links.alone = true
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
