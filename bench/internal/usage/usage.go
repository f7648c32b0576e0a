//go:build linux

// Package usage tells what this process has used.
package usage

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

// A Usage is the totals so far.
type Usage struct {
	CPU time.Duration
	// PeakMemory is the most that was resident, shared memory included.
	PeakMemory int64
	// Read and Written count the bytes of read and write calls, on sockets too.
	Read, Written int64
}

// Read returns the totals. It panics where there is no /proc.
func Read() (u Usage) {
	var r syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &r))
	u.CPU, u.PeakMemory = time.Duration(r.Utime.Nano()+r.Stime.Nano()), r.Maxrss*1024
	must(fmt.Sscanf(string(must(os.ReadFile("/proc/self/io"))), "rchar: %d\nwchar: %d", &u.Read, &u.Written))
	return u
}

// Descriptors counts those that are open.
func Descriptors() int { return len(must(os.ReadDir("/proc/self/fd"))) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
