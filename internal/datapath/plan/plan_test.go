package plan_test

import (
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/topology"
)

// A layout is all of a Group but its size. Ranks are dealt to hosts in runs.
type layout struct {
	topology.Shape
	hosts, run int
	perCore    int
}

var layouts = []layout{
	{hosts: 1, run: 1},
	{hosts: 1, run: 1, perCore: 2},
	{hosts: 1, run: 1, perCore: 4},
	{hosts: 1, run: 1, perCore: 9, Shape: topology.Shape{FanOut: 1}},
	{hosts: 1, run: 1, Shape: topology.Shape{Flat: true}},
	{hosts: 3, run: 1, Shape: topology.Shape{FanOut: 3}},
	{hosts: 2, run: 5, perCore: 9, Shape: topology.Shape{Flat: true}},
	{hosts: 99, run: 4, perCore: 9},
}

func (l layout) group(size int) plan.Group {
	t := &topology.Topology{Shape: l.Shape, Members: make([]topology.Member, size)}
	for rank := range t.Members {
		t.Members[rank].Host = strconv.Itoa(rank / l.run % l.hosts)
	}
	return plan.Group{Topology: t, MembersPerCore: l.perCore, SharesMemory: l.hosts == 1}
}

func buildAll(g plan.Group, spec plan.Spec) []*plan.Plan {
	plans := make([]*plan.Plan, len(g.Topology.Members))
	for rank := range plans {
		plans[rank] = plan.Build(g, spec, rank)
	}
	return plans
}

func samePlan(a, b *plan.Plan) bool {
	return slices.Equal(a.Sends, b.Sends) && slices.Equal(a.Receives, b.Receives) && slices.Equal(a.Peers, b.Peers) &&
		a.Window == b.Window && a.Scratch == b.Scratch && a.Values == b.Values
}

func TestEveryPlan(t *testing.T) {
	sizes := []int{64, 65, 97}
	for size := 1; size <= 33; size++ {
		sizes = append(sizes, size)
	}
	for _, size := range sizes {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			t.Parallel()
			sums := map[string]bool{}
			for _, spec := range plan.Specs(size) {
				var last []*plan.Plan
				for i, l := range layouts {
					if size > 33 && i != 0 && i != len(layouts)-1 {
						continue // to keep the test quick
					}
					plans := buildAll(l.group(size), spec)
					if slices.EqualFunc(plans, last, samePlan) {
						continue
					}
					last = plans
					results, err := check(spec, plans)
					if err != nil {
						t.Fatalf("%v %+v in %+v: %v", spec.Collective, spec, l, err)
					}
					if slices.ContainsFunc(plans, func(p *plan.Plan) bool { return p.Window != plans[0].Window }) {
						t.Errorf("%v %+v in %+v: the members' windows differ", spec.Collective, spec, l)
					}
					if spec.Collective == plan.AllReduce && !spec.Ordered && l.hosts == 1 {
						maps.Copy(sums, results)
					}
				}
			}
			// Otherwise a float's bits would depend on the rank, the element's
			// place, the value's length or the number of cores.
			if len(sums) != 1 {
				t.Errorf("allreduce associates in several ways: %q", slices.Sorted(maps.Keys(sums)))
			}
		})
	}
}

func TestOversubscriptionChangesHopsAndNoBits(t *testing.T) {
	for _, l := range []layout{{hosts: 1, run: 1}, {hosts: 3, run: 9}} {
		for _, spec := range plan.Specs(40) {
			if spec.Collective != plan.ReduceToRoot || spec.Ordered {
				continue
			}
			sums, fanIn := map[string]bool{}, 0
			for _, l.perCore = range []int{1, 2, 4} {
				plans := buildAll(l.group(40), spec)
				results, err := check(spec, plans)
				maps.Copy(sums, results)
				if err != nil || len(sums) != 1 {
					t.Fatalf("%+v in %+v: %v, with the sums %v", spec, l, err, sums)
				}
				if len(plans[spec.Root].Peers) <= fanIn {
					t.Errorf("%+v in %+v: the root has no more peers than with fewer members on a core", spec, l)
				}
				fanIn = len(plans[spec.Root].Peers)
			}
		}
	}
}

// crossings returns how many windows' worth leave each host and enter it.
func crossings(g plan.Group, spec plan.Spec) (out, in map[string]float64) {
	out, in = map[string]float64{}, map[string]float64{}
	for rank, p := range buildAll(g, spec) {
		for _, op := range p.Sends {
			if from, to := g.Topology.Members[rank].Host, g.Topology.Members[op.Peer].Host; from != to {
				out[from] += 1 / float64(max(op.Src.Parts, 1))
				in[to] += 1 / float64(max(op.Src.Parts, 1))
			}
		}
	}
	return out, in
}

func TestDataEntersEachHostOnce(t *testing.T) {
	const each = 3
	for hosts := 2; hosts <= 9; hosts++ {
		for _, l := range []layout{{hosts: hosts, run: 1}, {hosts: hosts, run: each, perCore: 4}} {
			g, h := l.group(hosts*each), float64(hosts)
			_, broadcast := crossings(g, plan.Spec{Collective: plan.Broadcast})
			allReduce, _ := crossings(g, plan.Spec{Collective: plan.AllReduce, Large: true})
			_, allGather := crossings(g, plan.Spec{Collective: plan.AllGather})
			_, reduceScatter := crossings(g, plan.Spec{Collective: plan.ReduceScatter})
			for i := range hosts {
				host := strconv.Itoa(i)
				got := []float64{broadcast[host], allReduce[host], allGather[host], reduceScatter[host]}
				want := []float64{float64(min(i, 1)), 2 * (h - 1) / h, (h - 1) * each, (h - 1) * each}
				if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
					t.Errorf("%+v, host %s: broadcast, allreduce, allgather and reduce-scatter move %v, want %v", l, host, got, want)
				}
			}
		}
	}
}

func TestCarriersShareWhatLeavesAHost(t *testing.T) {
	allReduce := plan.Spec{Collective: plan.AllReduce, Large: true}
	allGather, reduceScatter := plan.Spec{Collective: plan.AllGather}, plan.Spec{Collective: plan.ReduceScatter}
	for _, c := range []struct {
		spec                  plan.Spec
		hosts, size, carriers int
	}{
		{allReduce, 2, 8, 4},
		{allReduce, 3, 18, 4},
		{allReduce, 3, 11, 2},
		{allReduce, 2, 64, 16},
		{plan.Spec{Collective: plan.AllReduce}, 2, 8, 1},
		{allGather, 4, 12, 3},
		{reduceScatter, 3, 15, 5},
		{reduceScatter, 3, 14, 1},
	} {
		g := layout{hosts: c.hosts, run: 1}.group(c.size)
		plans := buildAll(g, c.spec)
		if _, err := check(c.spec, plans); err != nil {
			t.Errorf("%+v: %v", c, err)
		}
		for _, ranks := range g.Topology.Hosts() {
			loads := map[int]float64{}
			for _, rank := range ranks {
				for _, op := range plans[rank].Sends {
					if !slices.Contains(ranks, op.Peer) {
						loads[rank] += 1 / float64(max(op.Src.Parts, 1))
					}
				}
			}
			if len(loads) != c.carriers || len(slices.Compact(slices.Collect(maps.Values(loads)))) != 1 {
				t.Errorf("%+v: the ranks %v send %v to other hosts", c, ranks, loads)
			}
		}
	}
}

func TestOversubscriptionChangesNoBitsBetweenHosts(t *testing.T) {
	for _, large := range []bool{false, true} {
		spec := plan.Spec{Collective: plan.AllReduce, Large: large}
		spread, err := check(spec, buildAll(layout{hosts: 3, run: 11}.group(33), spec))
		packed, _ := check(spec, buildAll(layout{hosts: 3, run: 11, perCore: 4}.group(33), spec))
		if err != nil || !maps.Equal(spread, packed) {
			t.Errorf("%+v: %v, and the sums are %v and %v", spec, err, spread, packed)
		}
	}
}

func TestFlatTreesRelayNothing(t *testing.T) {
	const size = 20
	g := layout{hosts: 3, run: 2, Shape: topology.Shape{Flat: true}}.group(size)
	for _, spec := range plan.Specs(size) {
		for rank, p := range buildAll(g, spec) {
			if spec.Collective.Rooted() && rank != spec.Root && !slices.Equal(p.Peers, []int{spec.Root}) {
				t.Errorf("%+v: rank %d talks to %v", spec, rank, p.Peers)
			}
		}
	}
}

func TestSharedMemoryIsWrittenOnce(t *testing.T) {
	for size := 3; size <= 8; size++ {
		for c, want := range map[plan.Collective]int{plan.Broadcast: 1, plan.AllGather: size} {
			writes := 0
			for _, p := range buildAll(layouts[0].group(size), plan.Spec{Collective: c}) {
				for _, op := range p.Sends {
					if op.Sharing != plan.SharedAgain {
						writes++
					}
				}
			}
			if writes != want {
				t.Errorf("%v among %d writes %d times; want %d", c, size, writes, want)
			}
		}
	}
}

func TestPeersGrowAsLogN(t *testing.T) {
	// Small groups may go direct, so the bound is for large ones.
	for _, size := range []int{33, 130} {
		limit := 3 * bits.Len(uint(size))
		for _, l := range []layout{{hosts: 1, run: 1}, {hosts: 99, run: 4, perCore: 9}, {hosts: 5, run: 1}, {hosts: 2, run: size - 1}} {
			g := l.group(size)
			for _, spec := range plan.Specs(size) {
				if spec.Collective.LinksAllPairs() || spec.Collective.Rooted() && spec.Root != size/2 {
					continue
				}
				for rank, p := range buildAll(g, spec) {
					if len(p.Peers) > limit {
						t.Fatalf("%+v in %+v: rank %d of %d has %d peers", spec, l, rank, size, len(p.Peers))
					}
				}
			}
		}
	}
}

func TestPartsTileAWindow(t *testing.T) {
	for _, n := range []int{0, 1, 5, 63, 1000, 8 << 20} {
		for halvings := range 14 {
			for part := range 1 << halvings {
				lo, hi := plan.Ref{Part: part, Parts: 1 << halvings}.Bounds(n)
				leftLo, leftHi := plan.Ref{Part: 2 * part, Parts: 2 << halvings}.Bounds(n)
				rightLo, rightHi := plan.Ref{Part: 2*part + 1, Parts: 2 << halvings}.Bounds(n)
				if leftLo != lo || leftHi != rightLo || rightHi != hi || leftHi < lo || leftHi > hi || halvings == 0 && hi-lo != n {
					t.Fatalf("of %d, [%d, %d) halves into [%d, %d) and [%d, %d)", n, lo, hi, leftLo, leftHi, rightLo, rightHi)
				}
			}
		}
	}
}

func TestCheckRejectsBrokenPlans(t *testing.T) {
	var (
		doubling = plan.Spec{Collective: plan.AllReduce}
		halving  = plan.Spec{Collective: plan.AllReduce, Large: true}
		reduce   = plan.Spec{Collective: plan.ReduceToRoot}
		ordered  = plan.Spec{Collective: plan.ReduceToRoot, Ordered: true}
		scatter  = plan.Spec{Collective: plan.Scatter}
		ring     = plan.Spec{Collective: plan.ReduceScatter}
		allToAll = plan.Spec{Collective: plan.AllToAll}
	)
	input, output := plan.Ref{Value: plan.In(0)}, plan.Ref{Value: plan.Out(0)}
	then := func(op plan.Op) func([]*plan.Plan) {
		return func(p []*plan.Plan) {
			op.After = len(p[0].Sends)
			p[0].Receives = append(p[0].Receives, op)
		}
	}
	for _, c := range []struct {
		name   string
		spec   plan.Spec
		damage func([]*plan.Plan)
		want   string
	}{
		{"counted twice", reduce, then(plan.Op{Kind: plan.Merge, Dst: output, Src: output, Other: input}), "once"},
		{"left out", reduce, func(p []*plan.Plan) { p[0].Receives[0].Kind = plan.Receive }, "once"},
		{"wrong in one part", halving, then(plan.Op{
			Kind: plan.Copy, Dst: plan.Ref{Value: output.Value, Part: 3, Parts: 4}, Src: plan.Ref{Part: 3, Parts: 4},
		}), "once"},
		{"parts mixed up", halving, func(p []*plan.Plan) { p[0].Receives[0].Src.Part ^= 1 }, "another part"},
		{"shares swapped", scatter, func(p []*plan.Plan) { s := p[0].Sends; s[0].Src, s[1].Src = s[1].Src, s[0].Src }, "once"},
		{"send never received", reduce, func(p []*plan.Plan) { p[1].Sends = append(p[1].Sends, p[1].Sends[0]) }, "stuck"},
		{"needs a buffer", allToAll, func(plans []*plan.Plan) {
			for _, p := range plans {
				p.Receives[1].After = 1
			}
		}, "stuck"},
		{"sends too early", doubling, func(p []*plan.Plan) { p[0].Sends[1].After = 0 }, "races"},
		{"overwrites a send", halving, func(p []*plan.Plan) {
			for i := range p[0].Receives {
				p[0].Receives[i].After = 0
			}
		}, "races"},
		{"writes its input", reduce, then(plan.Op{Kind: plan.Copy, Dst: input, Src: output}), "not the member's"},
		{"reads what nobody wrote", reduce, func(p []*plan.Plan) { p[0].Receives[0].Src = output }, "holds nothing"},
		{"adds unlike shares", ring, func(p []*plan.Plan) { p[0].Receives[0].Src = input }, "differ in size"},
		{"merges right to left", ordered, func(p []*plan.Plan) { op := &p[0].Receives[1]; op.Src, op.Other = op.Other, op.Src }, "neighbours"},
		{"frees what it is sending", ordered, func(p []*plan.Plan) {
			p[0].Sends = append(p[0].Sends, plan.Op{Kind: plan.Send, Peer: 1, Src: input})
		}, "frees"},
		{"folds into its output", ordered, func(p []*plan.Plan) { p[0].Receives[3].Dst = output }, "temporary"},
		{"leaves its result unencoded", ordered, func(p []*plan.Plan) { p[0].Receives[3].More = true }, "needed encoded"},
		{"holds back its last send", doubling, func(p []*plan.Plan) { p[0].Sends[1].More = true }, "held back"},
		{"shares unlike bytes", scatter, func(p []*plan.Plan) {
			p[0].Sends[0].Sharing, p[0].Sends[1].Sharing = plan.FirstShared, plan.SharedAgain
		}, "bytes of the one before"},
		{"hides a peer", doubling, func(p []*plan.Plan) { p[0].Peers = p[0].Peers[1:] }, "peers"},
		{"hides its scratch", doubling, func(p []*plan.Plan) { p[0].Scratch = 0 }, "not reserved"},
	} {
		plans := buildAll(layouts[0].group(4), c.spec)
		c.damage(plans)
		if _, err := check(c.spec, plans); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v; want an error with %q", c.name, err, c.want)
		}
	}
}
