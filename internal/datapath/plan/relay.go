package plan

import (
	"math/bits"

	"github.com/copse/copse/topology"
)

// A relayTree is a tree in which only some members, the relays, pass data on. A
// relay serves everyone below it directly, down to the next relays.
//
// Members that take turns on a core gain nothing from working in parallel, and
// every hop costs them a turn. So the more members share a core, the fewer the relays.
type relayTree struct {
	topology.Tree
	isRelay []bool
}

// maxRelayLevels bounds the links of a relay.
const maxRelayLevels = 3

// relayLevels returns how many levels of the tree one relay should serve.
func (g Group) relayLevels() int {
	if !g.oversubscribed() {
		return 1
	}
	// A relay does half of the work on each of its links, so it can serve twice as many members
	// as share a core before the other cores run idle.
	return min(bits.Len(uint(g.MembersPerCore-1))+1, maxRelayLevels)
}

// relayTree has a relay at every so many levels within a host. A shape that the user chose is kept.
func (g Group) relayTree(root, levels int) relayTree {
	t := g.Topology
	tree := relayTree{t.Tree(root), make([]bool, len(t.Members))}
	if t.Shape != (topology.Shape{}) {
		levels = 1
	}
	depths := make([]int, len(t.Members)) // below the nearest relay
	for _, rank := range tree.Subtree(root) {
		if parent := tree.Parent[rank]; rank != root && t.Members[parent].Host == t.Members[rank].Host {
			depths[rank] = (depths[parent] + 1) % levels
		}
		tree.isRelay[rank] = depths[rank] == 0
	}
	return tree
}

func (t relayTree) relayAbove(rank int) int {
	for rank = t.Parent[rank]; !t.isRelay[rank]; {
		rank = t.Parent[rank]
	}
	return rank
}

// served returns the members whose relay a rank is, nearest first.
func (t relayTree) served(rank int) (served []int) {
	if t.isRelay[rank] {
		served = append(served, t.Children[rank]...)
	}
	for i := 0; i < len(served); i++ {
		if !t.isRelay[served[i]] {
			served = append(served, t.Children[served[i]]...)
		}
	}
	return served
}

// sendsWholeSum reports whether what a rank sends up is the sum of its whole subtree.
func (t relayTree) sendsWholeSum(rank int) bool { return t.isRelay[rank] || len(t.Children[rank]) == 0 }
