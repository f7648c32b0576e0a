package wait

import (
	"os"
	"runtime"
)

// A Place is a member's index among the members that share its cores.
type Place struct {
	Index, Members, Cores int
	// Partner is the rank of another member whose Core is the same, or NoRank.
	Partner int
}

// Core returns which of the cores falls to the place.
func (p Place) Core() int { return p.Index * p.Cores / p.Members }

func (p Place) oversubscribed() bool { return p.Members > p.Cores }

// Cores returns how many cores the host's tasks can keep busy. Go lowers GOMAXPROCS to a
// CPU quota, which they share, unless the user has set it for each process.
func Cores() int {
	if os.Getenv("GOMAXPROCS") != "" {
		return runtime.NumCPU()
	}
	return min(runtime.NumCPU(), runtime.GOMAXPROCS(0))
}
