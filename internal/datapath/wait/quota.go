package wait

import (
	"math"
	"sync"
)

const noQuota = math.MaxInt32

var ownQuota = sync.OnceValue(func() int { return cpuQuota("/") })

// isShortOfCPU reports whether time spent polling is taken from members that have work to do.
func (w *Waiter) isShortOfCPU() bool { return w.Place.Members > min(w.Place.Cores, w.quota) }
