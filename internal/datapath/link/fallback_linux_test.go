package link

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/copse/copse/internal/transport/network"
)

func loggingTo(log *bytes.Buffer, kind network.LinkKind) Config {
	return Config{Incarnation: rand.Uint64(), MaxRanks: 3, Kind: kind, Site: network.Loopback, Log: zerolog.New(zerolog.SyncWriter(log))}
}

func wantOneWarning(t *testing.T, log *bytes.Buffer, cause string) {
	t.Helper()
	if text := log.String(); strings.Count(text, "shared memory is not available") != 1 || !strings.Contains(text, cause) {
		t.Errorf("want one warning with %q; got %q", cause, text)
	}
}

// refuseMemfd does to the calling goroutine what a sandbox may do to a task. Its thread ends with it.
func refuseMemfd(t *testing.T) {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_MEMFD_CREATE, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Skipf("there is no seccomp: %v", errno)
	}
}

func TestTaskWithoutMemfdOffersNoSharedMemory(t *testing.T) {
	refuseMemfd(t)
	var log bytes.Buffer
	e, err := Listen(loggingTo(&log, network.Auto))
	must(t, err)
	e.Close()
	if local := e.Address().Local; local != "" {
		t.Errorf("it offers shared memory at %s", local)
	}
	if _, err := Listen(loggingTo(&log, network.SHM)); err == nil {
		t.Error("shm links were asked for, and it listens")
	}
	wantOneWarning(t, &log, "memfd_create")
}

func TestFallingBackToTCPWarnsOnce(t *testing.T) {
	var log bytes.Buffer
	e, err := Listen(loggingTo(&log, network.Auto))
	must(t, err)
	t.Cleanup(e.Close)
	g := &group{}
	g.add(t, e)
	for rank := 1; rank <= 2; rank++ {
		g.add(t, listen(t, network.Auto, e.config.Key))
		g.seats[rank].Local += "-gone"
	}
	g.begin(1, 0, 1, 2)
	g.connect(t, 0, 1)
	g.connect(t, 0, 2)
	wantOneWarning(t, &log, "-gone")
}
