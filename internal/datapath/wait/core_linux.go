package wait

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// yield offers the core to another process.
func yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// allowedCore returns the i-th core of a set, which must have that many.
func allowedCore(allowed *unix.CPUSet, i int) int {
	for core := 0; ; core++ {
		if !allowed.IsSet(core) {
			continue
		}
		if i == 0 {
			return core
		}
		i--
	}
}

// FirstCore returns the lowest core that the process may use.
func FirstCore() int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return 0
	}
	return allowedCore(&allowed, 0)
}

func currentCore() int {
	var core uint32
	_, _ = unix.RawSyscallNoError(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	return int(core)
}

// moveToCore moves the calling thread to the core that falls to a place, and leaves
// it as free to move on as it was. Where that fails, the thread stays put.
func moveToCore(p Place) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, target unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	core := allowedCore(&allowed, p.Index*allowed.Count()/p.Members)
	if core == currentCore() {
		return
	}
	target.Set(core)
	if err := unix.SchedSetaffinity(0, &target); err == nil {
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
