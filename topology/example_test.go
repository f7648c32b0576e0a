package topology_test

import (
	"fmt"

	"github.com/copse/copse/topology"
)

func ExampleShare() {
	for rank := range 3 {
		lo, hi := topology.Share(10, 3, rank)
		fmt.Printf("rank %d has items [%d, %d)\n", rank, lo, hi)
	}
	// Output:
	// rank 0 has items [0, 4)
	// rank 1 has items [4, 7)
	// rank 2 has items [7, 10)
}

// Only one link crosses from east to west, however the ranks are placed.
func ExampleTopology_Tree() {
	t := topology.Topology{Members: []topology.Member{
		{ID: "a", Host: "east"},
		{ID: "b", Host: "west"},
		{ID: "c", Host: "east"},
		{ID: "d", Host: "west"},
	}}
	for rank, parent := range t.Tree(0).Parent {
		if parent >= 0 {
			from, to := t.Members[parent], t.Members[rank]
			fmt.Printf("%s (%s) -> %s (%s)\n", from.ID, from.Host, to.ID, to.Host)
		}
	}
	// Output:
	// a (east) -> b (west)
	// a (east) -> c (east)
	// b (west) -> d (west)
}

func ExampleDeparture_String() {
	fmt.Println(topology.Departure{ID: "task-0001", Reason: topology.Finished})
	fmt.Println(topology.Departure{ID: "task-0002", Reason: topology.Died, Detail: "signal: killed"})
	// Output:
	// task-0001 finished
	// task-0002 died (signal: killed)
}
