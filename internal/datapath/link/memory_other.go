//go:build !linux

package link

import (
	"errors"
	"net"
)

var errNoSharedMemory = errors.New("shared-memory links need Linux")

func listenLocal(uint64) (net.Listener, error) { return nil, errNoSharedMemory }
func offerMemory(net.Conn, int) (Link, error)  { return nil, errNoSharedMemory }
func acceptMemory(net.Conn) (Link, error)      { return nil, errNoSharedMemory }

func newMemory(int) (int, []byte, error)        { return 0, nil, errNoSharedMemory }
func receiveOutbox(socket) (int, []byte, error) { return 0, nil, errNoSharedMemory }
func sendDescriptor(socket, int) bool           { return false }
func closeDescriptor(int)                       {}
func unmap([]byte)                              {}
