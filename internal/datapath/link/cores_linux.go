package link

import "golang.org/x/sys/unix"

// firstCore returns the lowest core that the process may use.
func firstCore() (core int) {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) == nil {
		for !allowed.IsSet(core) {
			core++
		}
	}
	return core
}
