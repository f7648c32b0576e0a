package plan

import (
	"math/bits"

	"github.com/copse/copse/topology"
)

// A hubTree is a tree in which only some members, the hubs, pass data on. A hub
// deals directly with everyone below it, down to the next hubs.
//
// Members that take turns on a core gain nothing from working in parallel, and
// every hop costs them a turn. So the more crowded a host, the fewer its hubs.
type hubTree struct {
	topology.Tree
	isHub []bool
}

// maxHubLevels bounds the links of a hub.
const maxHubLevels = 3

func (g Group) hubTree(root int) hubTree {
	t := g.Topology
	tree := hubTree{t.Tree(root), make([]bool, len(t.Members))}
	// A hub has half the work of its spokes' links, so it can serve twice as many
	// as share a core before the other cores run idle. A chosen shape is obeyed.
	levels := 1
	if t.Shape == (topology.Shape{}) && g.Crowded() {
		levels = min(bits.Len(uint(g.Crowding-1))+1, maxHubLevels)
	}
	depths := make([]int, len(t.Members)) // below the nearest hub
	for _, rank := range tree.Subtree(root) {
		if parent := tree.Parent[rank]; rank != root && t.Members[parent].Host == t.Members[rank].Host {
			depths[rank] = (depths[parent] + 1) % levels
		}
		tree.isHub[rank] = depths[rank] == 0
	}
	return tree
}

func (t hubTree) hubAbove(rank int) int {
	for rank = t.Parent[rank]; !t.isHub[rank]; {
		rank = t.Parent[rank]
	}
	return rank
}

// spokes returns the members whose hub a rank is, nearest first.
func (t hubTree) spokes(rank int) (spokes []int) {
	if t.isHub[rank] {
		spokes = append(spokes, t.Children[rank]...)
	}
	for i := 0; i < len(spokes); i++ {
		if !t.isHub[spokes[i]] {
			spokes = append(spokes, t.Children[spokes[i]]...)
		}
	}
	return spokes
}

// sendsWholeSum reports whether what a rank sends up stands for its subtree.
func (t hubTree) sendsWholeSum(rank int) bool { return t.isHub[rank] || len(t.Children[rank]) == 0 }
