//go:build linux && (amd64 || arm64)

package groupcomm_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
)

func TestValueOverTheLimitIsRefusedUnread(t *testing.T) {
	// These addresses have no memory behind them, and a read would crash.
	v, err := unix.Mmap(-1, 0, 32<<30+1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(v) }()
	run(t, job{Tasks: 2}, func(m *member) {
		raw := codec.Slice[byte]()
		for _, c := range []call{allReduce("x", groupcomm.Sum[byte](), v), broadcastDo(raw, v), allGather(raw, v)} {
			m.refuses(c, "34359738369 bytes, and the limit is 34359738368")
		}
	})
}
