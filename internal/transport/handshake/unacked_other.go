//go:build !linux

package handshake

import (
	"net"
	"time"
)

func limitUnacked(net.Conn, time.Duration) {}
