//go:build unix && !linux

package link

import (
	"time"

	"golang.org/x/sys/unix"
)

func receive(s socket, p []byte) (int, error) { return unix.Read(int(s), p) }

func send(s socket, head, rest []byte, _ bool) (int, error) {
	return unix.SendmsgBuffers(int(s), [][]byte{head, rest}, nil, nil, 0)
}

func disablePacing(socket)            {}
func unanswered(socket) time.Duration { return 0 }
func isShutByPeer(socket) bool        { return false }
