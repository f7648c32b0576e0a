package executor

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// yield offers the core to another process.
func yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// moveHome moves the calling thread to the core that falls to a place, and leaves
// it as free to move on as it was. Where that fails, the thread stays put.
func moveHome(p Place) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, target unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	home := -1
	for range p.Index*allowed.Count()/p.Members + 1 {
		for home++; !allowed.IsSet(home); {
			home++
		}
	}
	var current uint32
	_, _ = unix.RawSyscallNoError(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	if target.Set(home); int(current) != home && unix.SchedSetaffinity(0, &target) == nil {
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
