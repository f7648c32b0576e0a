package plan

import (
	"slices"

	"github.com/copse/copse/topology"
)

// A Collective is what a call does.
type Collective uint8

// The collectives. A barrier, and a commit, is an AllReduce of nothing.
const (
	Broadcast Collective = iota
	ReduceToRoot
	Scatter
	Gather
	AllReduce
	AllGather
	ReduceScatter
	AllToAll
)

var collectiveNames = [...]string{"broadcast", "reduce", "scatter", "gather", "allreduce", "allgather", "reducescatter", "alltoall"}

func (c Collective) String() string { return collectiveNames[c] }

// Rooted reports whether the collective has a root.
func (c Collective) Rooted() bool { return c <= Gather }

// A Group is what plans depend on besides the call. Every member has the same.
type Group struct {
	Topology *topology.Topology
	// Crowding is the most members that share a core on any host.
	Crowding int
}

// Crowded reports whether some host has more members than cores.
func (g Group) Crowded() bool { return g.Crowding > 1 }

// A Spec is all that a plan depends on in a call. It is comparable, so that
// plans can be cached by it.
type Spec struct {
	Collective Collective
	// RootApart says that the root only coordinates. A reduction then needs at
	// least one other member.
	RootApart bool
	// Ordered says that a reduction uses a user's function.
	Ordered bool
	// Large says that an element-wise AllReduce is bound by bandwidth.
	Large bool
	Root  int
}

const (
	// window is small enough that what a pass touches stays in cache, and large
	// enough to pay for its system calls.
	window = 512 << 10
	// maxWindow bounds the windows of plans that cut theirs into parts.
	maxWindow = 8 << 20
	// largeFrom is the size from which fewer bytes pay for twice the hops.
	largeFrom = 32 << 10
	// directUpTo is the size of the largest group whose root scatters and
	// gathers by itself. A tree saves links but no bytes, and copies each once
	// per level.
	directUpTo = 16
)

// IsLarge gives Spec.Large for an AllReduce of so many bytes.
func IsLarge(bytes int) bool { return bytes >= largeFrom }

// Build returns the given rank's part in a call.
func Build(g Group, spec Spec, rank int) *Plan {
	size := len(g.Topology.Members)
	b := newBuilder(rank, window)
	if spec.Ordered {
		b.plan.Window = 0
	}
	switch spec.Collective {
	case Broadcast:
		b.broadcast(g.hubTree(spec.Root))
	case ReduceToRoot:
		b.reduceToRoot(g, spec)
	case Scatter:
		b.scatter(g.relayTree(spec.Root), spec.RootApart)
	case Gather:
		b.gather(g.relayTree(spec.Root), spec.RootApart)
	case AllReduce:
		b.allReduce(g, spec)
	case AllGather:
		b.allGather(g.hosts(rank))
	case ReduceScatter:
		b.reduceScatter(slices.Concat(g.Topology.Hosts()...))
	case AllToAll:
		b.allToAll(size)
	}
	return &b.plan
}

func (b *builder) reduceToRoot(g Group, spec Spec) {
	size := len(g.Topology.Members)
	switch {
	case !spec.Ordered:
		b.treeReduce(g.hubTree(spec.Root), spec.RootApart)
	case g.Topology.Shape.Flat:
		b.ordered(size, spec.Root, spec.RootApart).flat()
	default:
		b.ordered(size, spec.Root, spec.RootApart).tree()
	}
}

func (b *builder) allReduce(g Group, spec Spec) {
	all, hosts := span{0, len(g.Topology.Members)}, g.hosts(b.me)
	switch {
	case spec.Ordered:
		o := b.ordered(all.size(), 0, false)
		o.tree()
		o.down(all)
	case len(hosts.all) > 1:
		b.allReduceByHost(hosts, spec.Large, g.Crowded())
	case all.size() > 2 && spec.Large:
		b.plan.Window = windowFor(all)
		b.halving(all, input)
		b.unhalving(all)
	case all.size() > 2 && g.Crowded():
		b.star(all)
	default:
		// The spare goes by the input's size, since the output may have none yet.
		b.copy(output, b.doubling(all, input, output, input.held(1)))
	}
}

// windowFor returns the window of a plan that cuts it into a part for each rank.
func windowFor(s span) int { return min(window<<s.halvings(), maxWindow) }

// relayTree returns the tree that a scatter or gather follows.
func (g Group) relayTree(root int) topology.Tree {
	t := *g.Topology
	t.Shape.Flat = t.Shape.Flat || len(t.Members) <= directUpTo
	return t.Tree(root)
}
