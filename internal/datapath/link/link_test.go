package link

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/copse/copse/internal/transport/network"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// forever turns a lost wake-up into a hang, where a timeout would hide it.
const forever = time.Hour

func eachKind(t *testing.T, test func(*testing.T, network.LinkKind)) {
	t.Run("tcp", func(t *testing.T) { test(t, network.TCP) })
	t.Run("tls", func(t *testing.T) { test(t, network.TLS) })
	if runtime.GOOS == "linux" {
		t.Run("shm", func(t *testing.T) { test(t, network.SHM) })
	}
}

// An end is one side of a link, and the mesh that owns it.
type end struct {
	Link
	mesh *Mesh
}

func eachLink(t *testing.T, test func(t *testing.T, a, b end)) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		g := newGroup(t, kind, kind)
		g.begin(1, 0, 1)
		a, b := g.connect(t, 0, 1)
		test(t, end{a, g.meshes[0]}, end{b, g.meshes[1]})
	})
	for _, kind := range []network.LinkKind{network.TCP, network.TLS} {
		t.Run("bundle of "+string(kind), func(t *testing.T) {
			a, b := newBundle(t, kind)
			awaitFlows(t, a, b, maxFlows)
			test(t, a, b)
		})
	}
}

var noise = func() []byte {
	b := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// frame returns the i-th frame of a stream, which differs from its neighbours
// in every field.
func frame(i, size int) (Header, []byte) {
	n := uint64(i)
	h := Header{Step: n<<32 + 1, Signature: ^n, Size: size + i, Length: size, Call: uint32(n + 2), Notice: ^uint32(n + 3)}
	return h, noise[i%4093:][:size]
}

func sendFrame(l Link, i, size int, more bool) error {
	h, payload := frame(i, size)
	for {
		if done, err := l.Send(&h, payload, more); done || err != nil {
			return err
		}
		sleep(nil, l, forever)
	}
}

// expectFrame takes even frames by Read, and odd ones by Peek.
func expectFrame(l Link, i, size int) error {
	want, payload := frame(i, size)
	var h Header
	for {
		ok, err := l.Next(&h)
		if err != nil {
			return err
		}
		if ok {
			break
		}
		sleep(l, nil, forever)
	}
	if h != want {
		return fmt.Errorf("frame %d: got %+v; want %+v", i, h, want)
	}
	got := make([]byte, size)
	for rest := got; len(rest) > 0; {
		n, err := take(l, rest, i%2 == 1)
		if err != nil {
			return err
		}
		if rest = rest[n:]; n == 0 {
			sleep(l, nil, forever)
		}
	}
	if !bytes.Equal(got, payload) {
		return fmt.Errorf("frame %d of %d bytes has the wrong payload", i, size)
	}
	return nil
}

func take(l Link, dst []byte, peek bool) (int, error) {
	if !peek {
		return l.Read(dst)
	}
	piece, err := l.Peek(len(dst))
	if len(piece) > len(dst) || len(piece) < len(dst) && len(piece)%maxElement != 0 {
		return 0, fmt.Errorf("a piece has %d of the %d bytes left", len(piece), len(dst))
	}
	if len(piece) > 0 {
		l.Discard(copy(dst, piece))
	}
	return len(piece), err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// together runs one function at each end. A failure shuts the link, so that the
// other does not hang.
func together(t *testing.T, l Link, sides ...func() error) {
	t.Helper()
	var running sync.WaitGroup
	errs := make([]error, len(sides))
	for i, side := range sides {
		running.Go(func() {
			if errs[i] = side(); errs[i] != nil {
				l.shut()
			}
		})
	}
	running.Wait()
	must(t, errors.Join(errs...))
}

func transfer(t *testing.T, from, to Link, sizes []int, more func(i int) bool) {
	t.Helper()
	together(t, to, func() (err error) {
		for i := 0; i < len(sizes) && err == nil; i++ {
			err = sendFrame(from, i, sizes[i], i < len(sizes)-1 && more(i))
		}
		return err
	}, func() (err error) {
		for i := 0; i < len(sizes) && err == nil; i++ {
			err = expectFrame(to, i, sizes[i])
		}
		return err
	})
}

func never(int) bool { return false }

// fill sends frames until one does not fit, and returns its number.
func fill(t *testing.T, l Link, size int) int {
	t.Helper()
	for i := 0; i*(headerSize+size) < 64<<20; i++ {
		h, payload := frame(i, size)
		done, err := l.Send(&h, payload, false)
		must(t, err)
		if !done {
			return i
		}
	}
	t.Fatal("the link buffers without bound")
	return 0
}

// Every limit in a link is small or lies by a power of two, with or without a
// header, so these sizes need not follow its tuning.
func TestSizesAroundEveryBoundary(t *testing.T) {
	var sizes []int
	for size := range 300 {
		sizes = append(sizes, size, size)
	}
	for power := 512; power <= 1<<20; power *= 2 {
		for _, d := range []int{-headerSize - 1, -headerSize, -headerSize + 1, -maxElement, -1, 0, 1, maxElement, 100} {
			sizes = append(sizes, power+d, power+d)
		}
	}
	eachLink(t, func(t *testing.T, a, b end) {
		transfer(t, a, b, sizes, never)
		transfer(t, b, a, sizes, func(i int) bool { return i%7 != 0 })
	})
}

func mixedSizes() []int {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := make([]int, 4000)
	for i := range sizes {
		sizes[i] = random.IntN(1 << random.IntN(18))
	}
	return sizes
}

func TestMixedSizesWrapAround(t *testing.T) {
	eachLink(t, func(t *testing.T, a, b end) {
		transfer(t, a, b, mixedSizes(), func(i int) bool { return i%3 == 0 })
	})
}

// Each round leaves the link full at another place, so a frame that overwrote
// an unread one would show.
func TestBackPressure(t *testing.T) {
	eachLink(t, func(t *testing.T, a, b end) {
		for _, size := range []int{50, 1000, 9001, 20_000, 31_000, 100_001} {
			last := fill(t, a, size)
			together(t, b, func() error { return sendFrame(a, last, size, false) }, func() (err error) {
				for i := 0; i <= last && err == nil; i++ {
					err = expectFrame(b, i, size)
				}
				return err
			})
		}
	})
}

func TestPingPongLosesNoWakeUp(t *testing.T) {
	const rounds = 2000
	eachLink(t, func(t *testing.T, a, b end) {
		together(t, a, func() (err error) {
			for i := 0; i < rounds && err == nil; i++ {
				err = errors.Join(sendFrame(a, i, 8, false), expectFrame(a, i, 0))
			}
			return err
		}, func() (err error) {
			for i := 0; i < rounds && err == nil; i++ {
				err = errors.Join(expectFrame(b, i, 8), sendFrame(b, i, 0, false))
			}
			return err
		})
	})
}

// Both ends send more than the link holds, and sleep on both directions at once.
func TestExchange(t *testing.T) {
	side := func(l Link, mine, theirs int) func() error {
		return func() (err error) {
			const size = 3 << 20
			h, payload := frame(mine, size)
			_, want := frame(theirs, size)
			got, have := make([]byte, size), 0
			for in, out, started := l, l, false; in != nil || out != nil; {
				var done bool
				var n int
				if out != nil {
					done, err = l.Send(&h, payload, false)
				}
				if err == nil && !started {
					started, err = l.Next(new(Header))
				}
				if err == nil && started && in != nil {
					n, err = l.Read(got[have:])
				}
				if err != nil {
					return err
				}
				if have += n; have == size {
					in = nil
				}
				if done {
					out = nil
				} else if n == 0 {
					sleep(in, out, forever)
				}
			}
			if !bytes.Equal(got, want) {
				return errors.New("wrong payload")
			}
			return nil
		}
	}
	eachLink(t, func(t *testing.T, a, b end) { together(t, a, side(a, 1, 2), side(b, 2, 1)) })
}

// A watched link tells when a sleeper has made up its mind, and what woke it.
type watched struct {
	Link
	armed chan bool
	woken bool
}

func newWatched(l Link) *watched { return &watched{Link: l, armed: make(chan bool, 1)} }

func (w *watched) arm(n need) (watch, bool) {
	socket, ok := w.Link.arm(n)
	select {
	case w.armed <- ok:
	default:
	}
	return socket, ok
}

func (w *watched) disarm(woken bool) {
	w.woken = woken
	w.Link.disarm(woken)
}

// asleep starts f, and returns once that goes to sleep on the link.
func asleep(l Link, f func(Link) error) <-chan error {
	w, done := newWatched(l), make(chan error, 1)
	go func() { done <- f(w) }()
	<-w.armed
	return done
}

func awaitFrame(l Link) error { return expectFrame(l, 0, 8) }

// sendForEver ends only with an error.
func sendForEver(l Link) (err error) {
	for i := 0; err == nil; i++ {
		err = sendFrame(l, i, 100_000, false)
	}
	return err
}

func TestDataWakesASleeperOnce(t *testing.T) {
	eachLink(t, func(t *testing.T, a, b end) {
		done := asleep(b, awaitFrame)
		must(t, sendFrame(a, 0, 8, false))
		must(t, <-done)

		// The first sleep may meet a wake-up that came too late to be needed.
		sleep(b, nil, time.Microsecond)
		if ok, err := b.Next(new(Header)); ok || err != nil {
			t.Fatalf("an idle link has a frame: %v", err)
		}
		w := newWatched(b)
		sleep(w, nil, time.Microsecond)
		if !<-w.armed || w.woken {
			t.Error("an idle link does not let its reader sleep")
		}
	})
}

func TestNoSleepWhenDataCameFirst(t *testing.T) {
	eachLink(t, func(t *testing.T, a, b end) {
		must(t, sendFrame(a, 0, 8, false))
		sleep(b, nil, forever)
		must(t, awaitFrame(b))
	})
}

func TestNoSleepWhenRoomCameFirst(t *testing.T) {
	eachLink(t, func(t *testing.T, a, b end) {
		const size = 10_000
		for i := range fill(t, a, size) {
			must(t, expectFrame(b, i, size))
		}
		sleep(nil, a, forever)
	})
}

func TestEndOfALinkWakesASleeper(t *testing.T) {
	for name, c := range map[string]struct {
		sleeper func(Link) error
		cause   func(own, peer *Mesh)
	}{
		"reader, shut":        {awaitFrame, func(own, _ *Mesh) { own.Shut(1) }},
		"reader, peer shuts":  {awaitFrame, func(_, peer *Mesh) { peer.Shut(1) }},
		"reader, peer closes": {awaitFrame, func(_, peer *Mesh) { peer.Close() }},
		"writer, shut":        {sendForEver, func(own, _ *Mesh) { own.Shut(1) }},
		"writer, peer closes": {sendForEver, func(_, peer *Mesh) { peer.Close() }},
	} {
		t.Run(name, func(t *testing.T) {
			eachLink(t, func(t *testing.T, a, b end) {
				done := asleep(a, c.sleeper)
				c.cause(a.mesh, b.mesh)
				if <-done == nil {
					t.Error("the sleeper got no error")
				}
			})
		})
	}
}

func TestFramesOutliveTheirSender(t *testing.T) {
	eachLink(t, func(t *testing.T, a, b end) {
		for i := range 3 {
			must(t, sendFrame(a, i, 1000, false))
		}
		a.mesh.Close()
		b.disarm(true) // as after a sleep that the closing ended
		for i := range 3 {
			must(t, expectFrame(b, i, 1000))
		}
		if err := awaitFrame(b); !errors.Is(err, errClosed) {
			t.Errorf("after the last frame: %v", err)
		}
	})
}

func TestPeerClosesInMidFrame(t *testing.T) {
	for _, i := range []int{0, 1} { // by Read, and by Peek
		eachLink(t, func(t *testing.T, a, b end) {
			h, payload := frame(i, 1<<20)
			_, err := a.Send(&h, payload[:32<<10], false)
			must(t, err)
			a.mesh.Close()
			if expectFrame(b, i, 1<<20) == nil {
				t.Error("half a frame passed for a whole one")
			}
		})
	}
}

func TestImpossibleHeaderIsRefused(t *testing.T) {
	for _, h := range []Header{{Size: 1, Length: 2}, {Size: -1}, {Size: 1, Length: -1}} {
		eachLink(t, func(t *testing.T, a, b end) {
			_, err := a.Send(&h, nil, false)
			must(t, err)
			sleep(b, nil, forever)
			if _, err := b.Next(new(Header)); err == nil {
				t.Errorf("%+v was accepted", h)
			}
		})
	}
}

// TCP may cut a stream anywhere, in a header or in an element.
func TestTCPDeliversByteByByte(t *testing.T) {
	g := newGroup(t, network.TCP, network.TCP)
	g.begin(1, 0, 1)
	a, b := g.connect(t, 0, 1)
	const size = 3*maxElement + 3
	for i := range 2 {
		h, payload := frame(i, size)
		var header [headerSize]byte
		h.encode(&header)
		w, done := newWatched(b), make(chan error, 1)
		go func() { done <- expectFrame(w, i, size) }()
		for _, c := range append(header[:], payload...) {
			select {
			case <-w.armed:
			case err := <-done:
				t.Fatal("the frame ended early:", err)
			}
			_, err := a.(*tcpLink).socket.write([]byte{c}, nil, false)
			must(t, err)
		}
		must(t, <-done)
	}
}

func TestCorkedFrameArrivesWhateverFollows(t *testing.T) {
	g := newGroup(t, network.TCP, network.TCP)
	g.begin(1, 0, 1)
	a, b := g.connect(t, 0, 1)
	for i, follow := range []func(){
		a.(Corker).Uncork,
		func() {},
		func() { must(t, sendFrame(a, 3, 8, false)) },
	} {
		a.(Corker).Cork()
		must(t, sendFrame(a, i, 8, false))
		follow()
		must(t, expectFrame(b, i, 8))
	}
	must(t, expectFrame(b, 3, 8))
}
