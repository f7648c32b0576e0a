package link

import (
	"cmp"
	"errors"
	"net"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A socket is a non-blocking handle. Its read and write return 0 and no error
// where they would block.
type socket struct {
	conn   net.Conn // owns the handle
	handle windows.Handle
}

const (
	fionbio    = 0x8004667e
	pollRead   = 0x0100
	pollWrite  = 0x0010
	maxRequest = 1 << 30 // a buffer's length has 32 bits
)

var wsaPoll = windows.NewLazySystemDLL("ws2_32.dll").NewProc("WSAPoll")

// detach makes conn's socket non-blocking. Go's own I/O is overlapped, and
// does not notice.
func detach(conn net.Conn) (socket, error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return socket{}, err
	}
	s := socket{conn: conn}
	var ioctlErr error
	err = raw.Control(func(handle uintptr) {
		s.handle = windows.Handle(handle)
		on, returned := uint32(1), uint32(0)
		ioctlErr = windows.WSAIoctl(s.handle, fionbio, (*byte)(unsafe.Pointer(&on)), 4, nil, 0, &returned, nil, 0)
	})
	return s, cmp.Or(err, ioctlErr)
}

func buffer(p []byte) windows.WSABuf {
	return windows.WSABuf{Len: uint32(min(len(p), maxRequest)), Buf: unsafe.SliceData(p)}
}

func (s socket) read(p []byte) (int, error) {
	var n, flags uint32
	buf := buffer(p)
	err := windows.WSARecv(s.handle, &buf, 1, &n, &flags, nil, nil)
	if n == 0 && err == nil {
		return 0, errClosed
	}
	return unlessBlocked(n, err)
}

func (s socket) write(head, rest []byte, _ bool) (int, error) {
	var n uint32
	bufs := [2]windows.WSABuf{buffer(head), buffer(rest)}
	err := windows.WSASend(s.handle, &bufs[0], 2, &n, 0, nil, nil)
	return unlessBlocked(n, err)
}

func unlessBlocked(n uint32, err error) (int, error) {
	if err == nil {
		return int(n), nil
	}
	if errors.Is(err, windows.WSAEWOULDBLOCK) {
		return 0, nil
	}
	return 0, err
}

func disablePacing(socket)            {}
func unanswered(socket) time.Duration { return 0 }
func (s socket) push()                {}
func (s socket) shutdown()            { _ = windows.Shutdown(s.handle, windows.SHUT_RDWR) }
func (s socket) close()               { _ = s.conn.Close() }

// poll may return early; its callers look again in any case.
func poll(watches []watch, timeout time.Duration) {
	var fds [maxWatches]struct {
		handle          windows.Handle
		events, revents int16
	}
	for i, w := range watches {
		fds[i].handle, fds[i].events = w.socket.handle, pollRead
		if w.writable {
			fds[i].events = pollWrite
		}
	}
	_, _, _ = wsaPoll.Call(uintptr(unsafe.Pointer(&fds[0])), uintptr(len(watches)), uintptr(milliseconds(timeout)))
	for i := range watches {
		watches[i].woken = fds[i].revents != 0
	}
}

func isShutByPeer(socket) bool { return false }
