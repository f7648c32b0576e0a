//go:build unix

package link

import (
	"cmp"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A socket is a non-blocking descriptor. Its read and write return 0 and no
// error where they would block.
type socket int

// detach takes conn's socket away from Go's poller, which would otherwise wake
// a thread for every packet that we are already polling for.
func detach(conn net.Conn) (socket, error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var fd int
	var dupErr error
	err = raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	_ = conn.Close()
	return socket(fd), cmp.Or(err, os.NewSyscallError("dup", dupErr))
}

func (s socket) read(p []byte) (int, error) {
	n, err := receive(s, p)
	if n == 0 && err == nil {
		return 0, errClosed
	}
	return unlessBlocked(n, err)
}

// write writes head, which may be empty only if rest is not, and then rest.
func (s socket) write(head, rest []byte, corked bool) (int, error) {
	if len(head) == 0 {
		head, rest = rest, nil
	}
	return unlessBlocked(send(s, head, rest, corked))
}

func unlessBlocked(n int, err error) (int, error) {
	if err == nil {
		return n, nil
	}
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return 0, nil
	}
	return 0, err
}

// push sends what was corked, which is a side effect of setting this option.
func (s socket) push() { _ = unix.SetsockoptInt(int(s), unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) }

func (s socket) shutdown() { _ = unix.Shutdown(int(s), unix.SHUT_RDWR) }
func (s socket) close()    { _ = unix.Close(int(s)) }

// poll may return early; its callers look again in any case.
func poll(watches []watch, timeout time.Duration) {
	var fds [maxWatches]unix.PollFd
	for i, w := range watches {
		fds[i] = unix.PollFd{Fd: int32(w.socket), Events: unix.POLLIN}
		if w.writable {
			fds[i].Events = unix.POLLOUT
		}
	}
	_, _ = unix.Poll(fds[:len(watches)], milliseconds(timeout))
	for i := range watches {
		watches[i].woken = fds[i].Revents != 0
	}
}
