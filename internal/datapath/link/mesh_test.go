package link

import (
	"errors"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"

	"github.com/copse/copse/internal/transport/handshake"
	"github.com/copse/copse/internal/transport/network"
)

// A group is a mesh on each of several endpoints.
type group struct {
	seats  []Seat
	meshes []*Mesh
}

func newGroup(t *testing.T, kinds ...network.LinkKind) *group {
	g := &group{}
	for _, kind := range kinds {
		g.add(t, listen(t, kind, handshake.Key{}))
	}
	return g
}

func listen(t *testing.T, kind network.LinkKind, key handshake.Key) *Endpoint {
	// The incarnation names a socket, which other processes can see.
	e, err := Listen(Config{Incarnation: rand.Uint64(), MaxRanks: 3, Kind: kind, Site: network.Loopback, Key: key})
	must(t, err)
	t.Cleanup(e.Close)
	return e
}

func (g *group) add(t *testing.T, e *Endpoint) {
	seat := Seat{rand.Uint64(), e.Address()}
	m := e.NewMesh(seat.Number)
	t.Cleanup(m.Close)
	g.seats, g.meshes = append(g.seats, seat), append(g.meshes, m)
}

func (g *group) begin(version uint64, ranks ...int) {
	for _, rank := range ranks {
		g.meshes[rank].Begin(version, g.seats, rank)
	}
}

func (g *group) open(rank, peer int) (Link, error) {
	m := g.meshes[rank]
	for {
		if open, err := m.Open(peer); open || err != nil {
			return m.Link(peer), err
		}
		if m.IsResuming(peer) {
			m.Sleep(peer, -1, forever)
		} else {
			<-m.Changed()
		}
	}
}

func (g *group) mustOpen(t *testing.T, rank, peer int) Link {
	t.Helper()
	l, err := g.open(rank, peer)
	must(t, err)
	return l
}

func (g *group) connect(t *testing.T, low, high int) (a, b Link) {
	t.Helper()
	return g.mustOpen(t, low, high), g.mustOpen(t, high, low)
}

// wantJoined checks that a and b are the two ends of one link.
func wantJoined(t *testing.T, a, b Link) {
	t.Helper()
	i := rand.IntN(1 << 20)
	must(t, sendFrame(a, i, 8, false))
	must(t, expectFrame(b, i, 8))
}

func wantEnded(t *testing.T, l Link) {
	t.Helper()
	if awaitFrame(l) == nil {
		t.Fatal("the link is still open")
	}
}

func TestParseKind(t *testing.T) {
	for s, want := range map[string]network.LinkKind{"": network.Auto, "auto": network.Auto, "shm": network.SHM, "tcp": network.TCP, "udp": ""} {
		if got, err := network.ParseLinkKind(s); got != want || (err != nil) != (want == "") {
			t.Errorf("ParseKind(%q) = %q, %v", s, got, err)
		}
	}
}

func TestChoiceOfLink(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("there is no choice")
	}
	elsewhere := func(p *Address) { p.Host += "-other" }
	unreachable := func(p *Address) { p.Local += "-gone" }
	for name, c := range map[string]struct {
		dialer, acceptor network.LinkKind
		change           func(acceptor *Address)
		want             network.LinkKind // empty for a failure
	}{
		"one host":             {network.Auto, network.Auto, nil, network.SHM},
		"dialer wants tcp":     {network.TCP, network.Auto, nil, network.TCP},
		"acceptor wants tcp":   {network.Auto, network.TCP, nil, network.TCP},
		"dialer wants tls":     {network.TLS, network.Auto, nil, network.TLS},
		"acceptor wants tls":   {network.Auto, network.TLS, nil, network.TLS},
		"two hosts":            {network.Auto, network.Auto, elsewhere, network.TCP},
		"no local socket":      {network.Auto, network.Auto, unreachable, network.TCP},
		"shm meets tcp":        {network.SHM, network.TCP, nil, ""},
		"shm on two hosts":     {network.SHM, network.SHM, elsewhere, ""},
		"shm without a socket": {network.SHM, network.SHM, unreachable, ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t, c.dialer, c.acceptor)
			if c.change != nil {
				c.change(&g.seats[1].Address)
			}
			g.begin(1, 0, 1)
			l, err := g.open(0, 1)
			var got network.LinkKind
			if tcp := firstFlow(l); tcp != nil {
				if got = network.TLS; tcp.stream == stream(tcp.socket) {
					got = network.TCP
				}
			} else if err == nil {
				got = network.SHM
			}
			if got != c.want {
				t.Fatalf("got %q (%v); want %q", got, err, c.want)
			}
			if err == nil {
				wantJoined(t, l, g.mustOpen(t, 1, 0))
			}
		})
	}
}

func TestLinksKeepToTheirGroupAndPair(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		groups := []*group{{}, {}}
		for range 3 {
			e := listen(t, kind, handshake.Key{})
			groups[0].add(t, e)
			groups[1].add(t, e)
		}
		pairs := [][2]int{{0, 1}, {0, 2}, {1, 2}}
		for _, g := range groups {
			g.begin(1, 0, 1, 2)
			for _, p := range pairs {
				g.mustOpen(t, p[0], p[1])
			}
		}
		for _, g := range groups {
			for _, p := range pairs {
				a, b := g.connect(t, p[0], p[1])
				wantJoined(t, a, b)
				wantJoined(t, b, a)
			}
		}
	})
}

func TestDialBeforeBegin(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		g := newGroup(t, kind, kind)
		for version := uint64(1); version <= 2; version++ {
			g.begin(version, 0)
			must(t, sendFrame(g.mustOpen(t, 0, 1), 0, 8, false))
			g.awaitArrival(1, 0, version)
			g.meshes[1].Shut(version - 1)
			g.begin(version, 1)
			must(t, awaitFrame(g.mustOpen(t, 1, 0)))
		}
	})
}

// awaitArrival waits until a link has come, and leaves it unclaimed.
func (g *group) awaitArrival(rank, peer int, version uint64) {
	for m := g.meshes[rank]; ; <-m.Changed() {
		m.mu.Lock()
		arrived := m.arrivals[peer].version == version
		m.mu.Unlock()
		if arrived {
			return
		}
	}
}

func TestLinkOfAnotherVersionIsNotUsed(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		g := newGroup(t, kind, kind)
		g.begin(1, 0)
		g.begin(2, 1)
		wantEnded(t, g.mustOpen(t, 0, 1))

		g.begin(3, 0)
		early := g.mustOpen(t, 0, 1)
		g.awaitArrival(1, 0, 3)
		if open, err := g.meshes[1].Open(0); open || err != nil {
			t.Fatalf("version 2 got %v, %v from a link of version 3", open, err)
		}
		g.begin(4, 1)
		wantEnded(t, early)
	})
}

func TestOnlyTheNewestUnclaimedLinkIsKept(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		g := newGroup(t, kind, kind)
		dialAsRankZero := func(version uint64) Link {
			other := newGroup(t, kind)
			other.seats = append(other.seats, g.seats[1])
			other.begin(version, 0)
			return other.mustOpen(t, 0, 1)
		}
		replaced := dialAsRankZero(1)
		g.awaitArrival(1, 0, 1)
		newest := dialAsRankZero(3)
		wantEnded(t, replaced)
		wantEnded(t, dialAsRankZero(2))

		g.begin(3, 1)
		wantJoined(t, newest, g.mustOpen(t, 1, 0))
	})
}

func TestShutGoesByVersion(t *testing.T) {
	g := newGroup(t, network.Auto, network.Auto)
	m := g.meshes[0]
	g.begin(3, 0, 1)
	a, b := g.connect(t, 0, 1)
	if m.Shut(2); m.Stopped() {
		t.Error("shutting version 2 stopped version 3")
	}
	wantJoined(t, a, b)
	if m.Shut(4); !m.Stopped() {
		t.Error("shutting version 4 left version 3 running")
	}
	wantEnded(t, b)
	if g.begin(4, 0); !m.Stopped() {
		t.Error("version 4 began, though it was shut")
	}
	if g.begin(5, 0); m.Stopped() || m.Link(1) != nil {
		t.Error("version 5 did not begin afresh")
	}
}

func TestFailedDialStaysFailed(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		g := newGroup(t, kind)
		g.add(t, listen(t, kind, handshake.Key{1}))
		g.begin(1, 0, 1)
		_, first := g.open(0, 1)
		_, second := g.meshes[0].Open(1)
		if !errors.Is(first, handshake.ErrRefused) || !errors.Is(second, handshake.ErrRefused) {
			t.Errorf("got %v, and then %v", first, second)
		}
	})
}

func TestBeginEndsADialThatGetsNoAnswer(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	g := newGroup(t, network.TCP, network.TCP)
	answering := g.seats[1]
	g.seats[1] = Seat{Address: Address{TCP: silent.Addr().String()}}
	g.begin(1, 0)
	_, err = g.meshes[0].Open(1)
	must(t, err)
	conn, err := silent.Accept()
	must(t, err)
	defer conn.Close()

	g.seats = []Seat{g.seats[0], answering}
	g.begin(2, 0, 1)
	a, b := g.connect(t, 0, 1)
	wantJoined(t, a, b)
}

func TestRankBeyondTheLimitGetsNoLink(t *testing.T) {
	g := newGroup(t, network.TCP, network.TCP, network.TCP, network.TCP, network.TCP)
	g.begin(1, 3, 4)
	wantEnded(t, g.mustOpen(t, 3, 4))
}
