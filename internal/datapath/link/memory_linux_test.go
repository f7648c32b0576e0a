package link

import (
	"bytes"
	"net"
	"os"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/copse/copse/internal/transport/network"
)

// resources counts the process's descriptors, and its mappings of links.
func resources(t *testing.T) (descriptors, mappings int) {
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return len(entries), bytes.Count(maps, []byte("copse-link"))
}

func TestNothingLeaks(t *testing.T) {
	// A collection would close forgotten connections, and hide them.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	t.Run("start the poller", func(t *testing.T) { newGroup(t, network.TCP) })
	before, _ := resources(t)
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		g := newGroup(t, kind, kind, kind, kind)
		g.meshes[3].Close()
		for version := uint64(1); version <= 10; version++ {
			g.begin(version, 0, 1, 2)
			g.connect(t, 0, 1)
			g.mustOpen(t, 0, 2)           // never claimed
			_, _ = g.open(0, 3)           // to a seat that is gone
			_, err := g.meshes[1].Open(2) // still under way
			must(t, err)
		}
		if _, mappings := resources(t); kind == network.SHM && (mappings == 0 || mappings > 10) {
			t.Errorf("%d mappings for at most 4 links", mappings)
		}
	})
	if after, mappings := resources(t); after != before || mappings != 0 {
		t.Errorf("%d descriptors and %d mappings are left", after-before, mappings)
	}
}

func socketPair(t *testing.T) (conns [2]*net.UnixConn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conn, err := net.FileConn(file)
		must(t, err)
		must(t, file.Close())
		t.Cleanup(func() { conn.Close() })
		conns[i] = conn.(*net.UnixConn)
	}
	return conns
}

func TestSmallestRing(t *testing.T) {
	conns := socketPair(t)
	a, err := offerMemory(conns[0], pieceSize(16384))
	must(t, err)
	defer a.close()
	b, err := acceptMemory(conns[1])
	must(t, err)
	defer b.close()
	transfer(t, a, b, mixedSizes(), never)
}

func TestUnfitMemoryIsRefused(t *testing.T) {
	good := segmentSize(minPiece)
	for name, c := range map[string]struct{ size, seals, copies int }{
		"none":      {good, unix.F_SEAL_SHRINK, 0},
		"two":       {good, unix.F_SEAL_SHRINK, 2},
		"unsealed":  {good, 0, 1},
		"empty":     {0, unix.F_SEAL_SHRINK, 1},
		"odd size":  {good + 8192, unix.F_SEAL_SHRINK, 1},
		"too large": {segmentSize(2 * maxPiece), unix.F_SEAL_SHRINK, 1},
	} {
		t.Run(name, func(t *testing.T) {
			fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
			must(t, err)
			defer unix.Close(fd)
			must(t, unix.Ftruncate(fd, int64(c.size)))
			_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, c.seals)
			must(t, err)
			conns := socketPair(t)
			_, _, err = conns[0].WriteMsgUnix([]byte{0}, unix.UnixRights([]int{fd, fd}[:c.copies]...), nil)
			must(t, err)

			before, _ := resources(t)
			if _, err := acceptMemory(conns[1]); err == nil {
				t.Error("it was accepted")
			}
			if after, _ := resources(t); after > before {
				t.Errorf("%d descriptors are left", after-before)
			}
		})
	}
}

// FuzzRing lets the other process write what it likes, where it likes. The link
// may deliver nonsense, but must stay within its memory and its caller's.
func FuzzRing(f *testing.F) {
	f.Add([]byte{}, uint32(0))
	for at := uint32(0); at < 1024; at += 4 {
		f.Add([]byte{0xff, 0xff, 0xff, 0x7f}, at)
	}
	f.Add(noise[:ringSize], uint32(0))
	const noSocket = socket(-1)
	memory := make([]byte, segmentSize(minPiece))
	f.Fuzz(func(t *testing.T, garbage []byte, at uint32) {
		clear(memory)
		a, b := newSHMLink(noSocket, memory, true, nil), newSHMLink(noSocket, memory, false, nil)
		send := func() {
			for i, size := range []int{1000, 8, 0, 40_000, 1} {
				h, payload := frame(i, size)
				if done, _ := a.Send(&h, payload, false); !done {
					return
				}
			}
		}
		send() // real frames lead the fuzzer past the first checks
		copy(memory[int(at%uint32(ringSize)):], garbage)
		send()

		var h Header
		for i := range 100 {
			if ok, err := b.Next(&h); !ok || err != nil {
				return
			}
			for rest := h.Length; rest > 0; {
				piece, err := b.Peek(rest)
				if len(piece) > rest {
					t.Fatalf("frame %d has a piece of %d bytes, with %d left", i, len(piece), rest)
				}
				if len(piece) == 0 || err != nil {
					return
				}
				b.Discard(len(piece))
				rest -= len(piece)
			}
		}
	})
}
