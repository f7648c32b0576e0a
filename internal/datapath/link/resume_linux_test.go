package link

import (
	"slices"
	"testing"

	"github.com/copse/copse/internal/transport/network"
)

// eachPair runs a test on two meshes that are linked in version 1, by each kind of link.
func eachPair(t *testing.T, test func(t *testing.T, g *group, a, b Link)) {
	run := func(t *testing.T, kind network.LinkKind, otherHost string) {
		g := newGroup(t, kind, kind)
		g.seats[1].Host += otherHost
		g.begin(1, 0, 1)
		a, b := g.connect(t, 0, 1)
		test(t, g, a, b)
	}
	eachKind(t, func(t *testing.T, kind network.LinkKind) { run(t, kind, "") })
	t.Run("bundle", func(t *testing.T) { run(t, network.TLS, "-other") })
}

func (g *group) suspend(version uint64) {
	for _, m := range g.meshes {
		m.Suspend(version, true)
	}
}

// reconnect opens the link of ranks 0 and 1 at both ends at once, since either may have to dial.
func (g *group) reconnect(t *testing.T) (a, b Link) {
	t.Helper()
	accepted := make(chan error)
	go func() {
		var err error
		b, err = g.open(1, 0)
		accepted <- err
	}()
	a = g.mustOpen(t, 0, 1)
	must(t, <-accepted)
	wantJoined(t, a, b)
	wantJoined(t, b, a)
	return a, b
}

func TestKeptLinkHasNoFrameOfTheLastVersion(t *testing.T) {
	eachPair(t, func(t *testing.T, g *group, a, b Link) {
		for version := uint64(1); version < 5; version++ {
			transfer(t, a, b, []int{minDealt, 1 << 20}, never)
			for _, size := range []int{0, 13, 9000} {
				must(t, sendFrame(a, 0, size, true))
				must(t, sendFrame(b, 0, size, false))
			}
			g.suspend(version)
			g.begin(version+1, 0, 1)
			if keptA, keptB := g.reconnect(t); keptA != a || keptB != b {
				t.Fatalf("version %d has a new link", version+1)
			}
		}
	})
}

func TestKeptLinkFollowsItsSeatToANewRank(t *testing.T) {
	g := newGroup(t, network.Auto, network.Auto, network.Auto)
	g.begin(1, 0, 1, 2)
	between, _ := g.connect(t, 1, 2)
	lost, _ := g.connect(t, 0, 1)
	g.suspend(1)
	g.seats, g.meshes = g.seats[1:], g.meshes[1:]
	g.begin(2, 0, 1)
	if kept, _ := g.reconnect(t); kept != between {
		t.Error("the survivors have a new link")
	}
	if sendFrame(lost, 0, 8, false) == nil {
		t.Error("a seat that is gone can still send")
	}
}

func TestLinkThatOneEndCannotKeepIsDialledAgain(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, m *Mesh, peer int, l, other Link){
		"shut":   func(_ *testing.T, m *Mesh, _ int, _, _ Link) { m.Shut(1) },
		"broken": func(_ *testing.T, m *Mesh, peer int, _, _ Link) { m.NoteBroken(peer) },
		"lost":   func(_ *testing.T, _ *Mesh, _ int, l, _ Link) { l.shut() },
		"partly sent": func(t *testing.T, _ *Mesh, _ int, l, _ Link) {
			fill(t, l, 1<<20)
		},
		"partly read": func(t *testing.T, _ *Mesh, _ int, l, other Link) {
			must(t, sendFrame(other, 0, 100, false))
			for ok := false; !ok; {
				sleep(l, nil, forever)
				ok, _ = l.Next(new(Header))
			}
		},
	} {
		for end, role := range []string{"dialler", "acceptor"} {
			t.Run(name+" at the "+role, func(t *testing.T) {
				eachPair(t, func(t *testing.T, g *group, a, b Link) {
					old := []Link{a, b}
					spoil(t, g.meshes[end], 1-end, old[end], old[1-end])
					g.suspend(1)
					g.begin(2, 1-end, end)
					if a, b = g.reconnect(t); slices.Contains(old, a) || slices.Contains(old, b) {
						t.Error("the link was kept")
					}
				})
			})
		}
	}
}

func TestLinkThatAVersionHasNotUsedIsFreed(t *testing.T) {
	eachPair(t, func(t *testing.T, g *group, a, _ Link) {
		for version := uint64(1); version <= 2; version++ {
			g.suspend(version)
			g.begin(version+1, 0, 1)
		}
		if again, _ := g.reconnect(t); again == a {
			t.Error("the link was kept")
		}
	})
}

func TestSuspendWakesASleeperAndLeavesTheLinkOpen(t *testing.T) {
	eachPair(t, func(t *testing.T, g *group, a, b Link) {
		woken := make(chan struct{})
		go func() {
			for m := g.meshes[0]; !m.Stopped(); {
				m.Sleep(1, -1, forever)
			}
			close(woken)
		}()
		g.suspend(1)
		<-woken
		g.meshes[0].Sleep(1, -1, forever)
		wantJoined(t, b, a)
	})
}

func TestUndecidedSuspensionEndsInAShut(t *testing.T) {
	g := newGroup(t, network.Auto, network.Auto)
	g.begin(1, 0, 1)
	_, b := g.connect(t, 0, 1)
	g.meshes[0].Suspend(1, false)
	wantEnded(t, b)
}
