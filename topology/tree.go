package topology

// A Shape says how a group's trees branch. The zero Shape is a binary tree.
type Shape struct {
	// Flat makes every member a child of the root, so that in a rooted
	// operator no member handles another's data.
	Flat bool
	// FanOut is the most children that a member has, unless Flat is set.
	// Zero means 2.
	FanOut int
}

// A Tree joins a group's members, by rank, to one root.
type Tree struct {
	// Root is the rank at the top.
	Root int
	// Parent holds each rank's parent, and -1 for the root.
	Parent []int
	// Children holds each rank's children.
	Children [][]int
}

// Tree returns the tree rooted at the given rank. On one host, a k-ary tree is
// filled level by level in rank order. With several hosts, each has such a
// tree of its own, which hangs from the first free place on an earlier host:
// one link enters each host.
func (t *Topology) Tree(root int) Tree {
	size := len(t.Members)
	tree := Tree{Root: root, Parent: make([]int, size), Children: make([][]int, size)}
	fanOut := t.Shape.FanOut
	if fanOut <= 0 {
		fanOut = 2
	}
	hosts := t.ranksByHost(root)
	adopt := func(parent, child int) {
		if t.Shape.Flat {
			parent = root
		}
		tree.Parent[child] = parent
		tree.Children[parent] = append(tree.Children[parent], child)
	}

	tree.Parent[root] = -1
	var placed []int // in the order in which they take other hosts' trees
	for _, ranks := range hosts {
		if ranks[0] != root {
			for !t.Shape.Flat && len(tree.Children[placed[0]]) == fanOut {
				placed = placed[1:]
			}
			adopt(placed[0], ranks[0])
		}
		for i, rank := range ranks[1:] {
			adopt(ranks[i/fanOut], rank)
		}
		placed = append(placed, ranks...)
	}
	return tree
}

// Hosts lists each host's ranks in order, and the hosts in that of their first ranks.
func (t *Topology) Hosts() [][]int { return t.ranksByHost(0) }

// ranksByHost lists each host's ranks in order, except that the root and its
// host come first.
func (t *Topology) ranksByHost(root int) [][]int {
	hosts := [][]int{{root}}
	index := map[string]int{t.Members[root].Host: 0}
	for rank, m := range t.Members {
		if rank == root {
			continue
		}
		i, seen := index[m.Host]
		if !seen {
			i = len(hosts)
			index[m.Host] = i
			hosts = append(hosts, nil)
		}
		hosts[i] = append(hosts[i], rank)
	}
	return hosts
}

// Subtree returns rank, followed by the subtree of each of its children in turn.
func (t Tree) Subtree(rank int) []int { return t.appendSubtree(nil, rank) }

func (t Tree) appendSubtree(ranks []int, rank int) []int {
	ranks = append(ranks, rank)
	for _, child := range t.Children[rank] {
		ranks = t.appendSubtree(ranks, child)
	}
	return ranks
}
