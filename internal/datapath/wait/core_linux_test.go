package wait

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMovingToACoreBindsNothing(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.CPUSet
	for index := range 7 {
		err := unix.SchedGetaffinity(0, &before)
		moveToCore(Place{Index: index, Members: 7})
		if err != nil || unix.SchedGetaffinity(0, &after) != nil || after != before {
			t.Fatalf("place %d: the thread may use %d cores, and could use %d (%v)", index, after.Count(), before.Count(), err)
		}
	}
}

func TestOversubscribedWaitsSpreadOverTheCores(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	cores := allowed.Count()
	for index := range 2 * cores {
		w := New(&trace{}, nil)
		w.Place = Place{Index: index, Members: 2 * cores, Cores: cores}
		// The thread is not bound, so a busy host may move it on before it has looked.
		arrived, want := false, allowedCore(&allowed, index/2)
		w.system.yield = func() { arrived = currentCore() == want }
		for try := 0; try < 1000 && !arrived; try++ {
			w.Progress()
			w.rebalanced, w.backoff = -rebalanceEvery, yieldBackoff{}
			poll(t.Context(), w, 1)
		}
		if !arrived {
			t.Errorf("member %d never yielded on core %d", index, want)
		}
	}
}
