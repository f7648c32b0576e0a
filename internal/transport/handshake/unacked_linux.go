package handshake

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// limitUnacked ends a TCP connection once the other host has left data
// unacknowledged for so long. Zero lifts the limit.
func limitUnacked(conn net.Conn, limit time.Duration) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
		})
	}
}
