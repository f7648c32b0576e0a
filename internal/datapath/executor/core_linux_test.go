package executor

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMovingHomeBindsNothing(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.CPUSet
	for index := range 7 {
		err := unix.SchedGetaffinity(0, &before)
		moveHome(Place{Index: index, Members: 7})
		if err != nil || unix.SchedGetaffinity(0, &after) != nil || after != before {
			t.Fatalf("place %d: the thread may use %d cores, and could use %d (%v)", index, after.Count(), before.Count(), err)
		}
	}
}
