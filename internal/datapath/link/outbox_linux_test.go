package link

import (
	"bytes"
	"errors"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/copse/copse/internal/transport/network"
)

// newFanOut links rank 0 to a reader of each kind, and returns their ends by rank.
func newFanOut(t *testing.T, kinds ...network.LinkKind) (*group, []Link) {
	g, ends := newGroup(t, append([]network.LinkKind{network.Auto}, kinds...)...), []Link{nil}
	g.begin(1, 0)
	for rank := 1; rank <= len(kinds); rank++ {
		g.begin(1, rank)
		_, end := g.connect(t, 0, rank)
		ends = append(ends, end)
	}
	return g, ends
}

// share sends a frame from rank 0 to each of the ranks.
func (g *group) share(i, size int, ranks ...int) error {
	h, payload := frame(i, size)
	for m, at := g.meshes[0], 0; at < len(ranks); {
		switch done, err := m.SendShared(ranks[at], &h, payload, false, at == 0); {
		case err != nil:
			return err
		case done:
			at++
		default:
			m.Sleep(-1, ranks[at], forever)
		}
	}
	return nil
}

// stream shares frames while the ranks read them.
func (g *group) stream(t *testing.T, ends []Link, sizes []int, ranks ...int) {
	t.Helper()
	var readers errgroup.Group
	for _, rank := range ranks {
		readers.Go(func() error {
			for i, size := range sizes {
				if err := expectFrame(ends[rank], i, size); err != nil {
					g.meshes[0].Shut(AllVersions)
					return err
				}
			}
			return nil
		})
	}
	var err error
	for i, size := range sizes {
		err = errors.Join(err, g.share(i, size, ranks...))
	}
	must(t, errors.Join(readers.Wait(), err))
}

// sharedSizes fill an outbox several times, and one is larger than it.
var sharedSizes = []int{0, minShared - 1, minShared, maxPiece + 1, 300_000, 1 << 20, 8, outboxSize + 99_999, 1 << 20, maxPiece + 5000}

func TestSharedFramesArriveOverAnyMixOfLinks(t *testing.T) {
	g, ends := newFanOut(t, network.SHM, network.TCP, network.SHM)
	for _, ranks := range [][]int{{1, 3}, {2, 3, 1}, {3, 2, 1}, {1, 2}} {
		g.stream(t, ends, sharedSizes, ranks...)
		transfer(t, g.meshes[0].Link(1), ends[1], []int{8, 1 << 20, 1000}, never)
	}
}

func TestSharedPieceIsWrittenOnce(t *testing.T) {
	g, ends := newFanOut(t, network.SHM, network.SHM)
	must(t, g.share(0, maxPiece, 1, 2))
	clear(g.meshes[0].outbox.memory)
	for _, end := range ends[1:] {
		_, err := end.Next(new(Header))
		must(t, err)
		if piece, err := end.Peek(maxPiece); !bytes.Equal(piece, make([]byte, maxPiece)) {
			t.Errorf("a reader has a copy of its own (%v)", err)
		}
	}
}

func TestIdleReadersKeepTheirBytesAndHoldUpNobody(t *testing.T) {
	g, ends := newFanOut(t, network.SHM, network.SHM, network.SHM, network.SHM)
	must(t, g.share(101, maxAhead, 1))
	must(t, g.share(102, maxAhead, 2))
	g.stream(t, ends, sharedSizes, 3, 4)
	must(t, expectFrame(ends[1], 101, maxAhead))
	must(t, expectFrame(ends[2], 102, maxAhead))
}

func TestExpelledReaderFindsWhatItWasSent(t *testing.T) {
	const size = 3 * maxPiece
	g, ends := newFanOut(t, network.SHM, network.SHM, network.SHM)
	must(t, g.share(100, size, 1, 2, 3))
	g.seats, g.meshes = g.seats[:3], g.meshes[:3]
	for version := uint64(1); version <= 3; version++ {
		g.suspend(version)
		g.begin(version+1, 0, 1, 2)
		for rank := 1; rank <= 2; rank++ {
			if _, end := g.connect(t, 0, rank); end != ends[rank] {
				t.Fatal("the link was not kept")
			}
		}
		g.stream(t, ends, sharedSizes, 1, 2)
		must(t, g.share(200, size, 1, 2)) // for the next version to skip
	}
	must(t, expectFrame(ends[3], 100, size))
}

func TestOutboxesDoNotLeak(t *testing.T) {
	t.Run("start the poller", func(t *testing.T) { newGroup(t, network.TCP) })
	before, _ := resources(t)
	t.Run("share", TestExpelledReaderFindsWhatItWasSent)
	if after, mappings := resources(t); after > before || mappings != 0 {
		t.Errorf("%d descriptors and %d mappings are left", after-before, mappings)
	}
}

func TestSharingDoesWithoutAnOutbox(t *testing.T) {
	g, ends := newFanOut(t, network.SHM, network.SHM)
	refuseMemfd(t)
	g.stream(t, ends, sharedSizes, 1, 2)
}

func TestUnfitOutboxIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(l *shmLink, c *cell){
		"never sent":   func(_ *shmLink, c *cell) { c.outbox++ },
		"past its end": func(_ *shmLink, c *cell) { c.buffer = outboxSize - 1 },
		"too small": func(l *shmLink, c *cell) {
			fd, memory, _ := newMemory(unix.Getpagesize())
			sendDescriptor(l.socket, fd)
			closeDescriptor(fd)
			unmap(memory)
			c.outbox++
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, ends := newFanOut(t, network.SHM)
			must(t, g.share(0, maxPiece, 1))
			l := g.meshes[0].Link(1).(*shmLink)
			spoil(l, &l.writer.cells[0])
			if expectFrame(ends[1], 0, maxPiece) == nil {
				t.Error("the frame was taken")
			}
		})
	}
}
