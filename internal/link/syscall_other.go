//go:build unix && !linux

package link

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func receive(s socket, p []byte) (int, error) { return unix.Read(int(s), p) }

func send(s socket, head, rest []byte) (int, error) {
	return unix.SendmsgBuffers(int(s), [][]byte{head, rest}, nil, nil, 0)
}

// Yield offers the core to another goroutine.
func Yield() { runtime.Gosched() }
