package link

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so they need not tell Go's scheduler, which would
// hand the caller's processor to another thread whenever one ran long.

func receive(s socket, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return result(n, errno)
}

func send(s socket, head, rest []byte, corked bool) (int, error) {
	flags := uintptr(unix.MSG_NOSIGNAL)
	if corked {
		flags |= unix.MSG_MORE
	}
	if len(rest) == 0 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s), uintptr(unsafe.Pointer(&head[0])), uintptr(len(head)), flags, 0, 0)
		return result(n, errno)
	}
	vectors := [2]unix.Iovec{{Base: &head[0]}, {Base: &rest[0]}}
	vectors[0].SetLen(len(head))
	vectors[1].SetLen(len(rest))
	message := unix.Msghdr{Iov: &vectors[0], Iovlen: 2}
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s), uintptr(unsafe.Pointer(&message)), flags)
	return result(n, errno)
}

func result(n uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// disablePacing is for loopback, which has no congestion to control. Some systems default
// to BBR, whose pacing and timers only cost time there.
func disablePacing(s socket) {
	_ = unix.SetsockoptString(int(s), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}

// unanswered returns for how long packets have been sent again in vain. A peer that
// only does not read still answers, which TCP_USER_TIMEOUT would not tell apart.
func unanswered(s socket) time.Duration {
	var info unix.TCPInfo // unix.GetsockoptTCPInfo would allocate it
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(s), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 || info.Retransmits == 0 {
		return 0
	}
	return time.Duration(info.Last_ack_recv) * time.Millisecond
}

func isShutByPeer(s socket) bool {
	fds := [1]unix.PollFd{{Fd: int32(s), Events: unix.POLLRDHUP}}
	_, _ = unix.Poll(fds[:], 0)
	return fds[0].Revents != 0
}
