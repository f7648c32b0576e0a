// Package topology describes who is in a group: its members and their ranks,
// the tree that joins them, how two versions differ, and how items are shared
// out. It does no I/O, so every task computes the same answers from the same
// topology.
package topology

import "slices"

// MaxMembers is the size of the largest group.
const MaxMembers = 16384

// A Topology is one of the driver's decisions about a group. It is never
// changed once issued, and so is safe to share; callers must not modify it.
type Topology struct {
	// Group is the group's name.
	Group string
	// Version starts at 1 and rises with every decision.
	Version uint64
	// Leader is the id of the member whose shared state the others adopt. It
	// is the root of operators that name no other.
	Leader string
	// Members lists the members by rank.
	Members []Member
	// Shape is the shape of the group's trees.
	Shape Shape
}

// A Member is a task in a group.
type Member struct {
	// ID names the task, and stays the same when it is restarted.
	ID string
	// Incarnation tells one start of the task from another.
	Incarnation uint64
	// Host is equal for members that can share memory: those on one machine, and
	// not in containers with a network each.
	Host string
}

// Rank returns the rank of the member with the given id, if there is one.
func (t *Topology) Rank(id string) (rank int, ok bool) {
	rank = slices.IndexFunc(t.Members, func(m Member) bool { return m.ID == id })
	return rank, rank >= 0
}

// Share returns the range of items [lo, hi) that falls to the i-th of k tasks
// when they share n. Shares are contiguous and in order, and the first n mod k
// have one item more than the rest.
func Share(n, k, i int) (lo, hi int) {
	each, extra := n/k, n%k
	return i*each + min(i, extra), (i+1)*each + min(i+1, extra)
}
