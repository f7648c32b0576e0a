package wait

import "runtime"

// A Place is a member's index among the members that share its cores.
type Place struct {
	Index, Members, Cores int
	// Partner is the rank of another member whose Core is the same, or NoRank.
	Partner int
}

// Core returns which of the cores falls to the place.
func (p Place) Core() int { return p.Index * p.Cores / p.Members }

func (p Place) oversubscribed() bool { return p.Members > p.Cores }

// Cores returns on how many cores the host's tasks can run at once. A CPU limit does not
// lower that: the tasks under it run side by side until it is used up, and then stop together.
func Cores() int { return runtime.NumCPU() }
