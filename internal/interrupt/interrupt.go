// Package interrupt tells a second request to stop from a copy of the first. One request
// often arrives twice: a scheduler signals every process of a job, and each parent passes
// the signal on as well.
package interrupt

import (
	"os"
	"time"
)

const (
	// keyGap is shorter than most people take to press Ctrl-C again.
	keyGap = 250 * time.Millisecond
	// copyGap leaves a busy parent time to pass a signal on.
	copyGap = time.Second
)

// Hurries reports whether a signal that comes so long after the first request to stop
// is a request of its own, to stop at once.
func Hurries(sig os.Signal, sinceFirst time.Duration) bool {
	if sig == os.Interrupt {
		return sinceFirst >= keyGap
	}
	return sinceFirst >= copyGap
}

// HurriesTask is Hurries for a task that has a launcher. A launcher's copy of a signal may
// be late by any time, and one that is in a hurry kills its tasks.
func HurriesTask(sig os.Signal, sinceFirst time.Duration) bool {
	return sig == os.Interrupt && sinceFirst >= copyGap
}
