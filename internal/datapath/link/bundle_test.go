package link

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/copse/copse/internal/transport/network"
)

// newBundle links two endpoints that seem to be on different hosts. The first dials.
func newBundle(t *testing.T, kind network.LinkKind) (a, b end) {
	g := newGroup(t, kind, kind)
	g.seats[1].Host += "-other"
	g.begin(1, 0, 1)
	a.Link, b.Link = g.connect(t, 0, 1)
	a.mesh, b.mesh = g.meshes[0], g.meshes[1]
	return a, b
}

func (e end) flows() *flows { return e.Link.(*bundle).flows }

// firstFlow returns nil for a link that is not TCP.
func firstFlow(l Link) *tcpLink {
	if b, ok := l.(*bundle); ok {
		return b.first
	}
	tcp, _ := l.(*tcpLink)
	return tcp
}

// awaitFlows sends large frames one way until both ends would deal to n flows.
func awaitFlows(t *testing.T, from, to end, n int) {
	t.Helper()
	for from.flows().confirmed.size() < n || to.flows().confirmed.size() < n {
		transfer(t, from, to, []int{minDealt, minDealt + 1}, never)
	}
}

func TestSmallFramesOpenNoMoreFlows(t *testing.T) {
	a, b := newBundle(t, network.TCP)
	transfer(t, a, b, []int{0, minDealt - 1}, never)
	transfer(t, b, a, []int{0, minDealt - 1}, never)
	a.flows().dialer.Wait()
	if n := a.flows().open().size(); n != 1 {
		t.Errorf("%d flows are open", n)
	}
}

func TestTheEndThatAcceptedGetsFlowsToo(t *testing.T) {
	a, b := newBundle(t, network.TLS)
	awaitFlows(t, b, a, maxFlows)
	for _, e := range []end{a, b} {
		for l := range e.flows().all {
			if _, encrypted := l.stream.(*tlsStream); !encrypted {
				t.Error("a flow is not encrypted")
			}
		}
		e.mesh.Close()
		if e := e.mesh.endpoint; e.extraFlows.Load() != 0 || len(e.bundles) != 0 {
			t.Errorf("%d flows and %d bundles are left", e.extraFlows.Load(), len(e.bundles))
		}
	}
}

func TestAFlowWaitsForItsBundleButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Endpoint{bundles: map[uint64]*flows{}, newBundle: make(chan struct{})}
		found := make(chan *flows)
		go func() { found <- e.awaitBundle(t.Context(), 2) }()
		for id := range uint64(2) {
			synctest.Wait()
			e.bundle(&tcpLink{}, id+1, nil)
		}
		if f := <-found; f == nil || f.id != 2 {
			t.Errorf("the flow found %v", f)
		}
		if e.awaitBundle(t.Context(), 3) != nil {
			t.Error("a flow found a bundle that never came")
		}
	})
}

func TestFlowsGetEqualShares(t *testing.T) {
	for set := flowSet(1); set < 1<<maxFlows; set += 2 {
		for _, size := range []int{minDealt, minDealt + 1, 5*maxChunk + 4, 1<<20 - 1} {
			d, shares := deal{left: size, set: set}, map[int]int{}
			for d.begin(); d.left > 0; d.advance(d.due) {
				if !set.has(d.flow) || d.due > maxChunk || d.due < d.left && d.due%maxElement != 0 {
					t.Fatalf("a chunk of %+v", d)
				}
				shares[d.flow] += d.due
			}
			for flow, share := range shares {
				if even := size / set.size(); share < even*99/100 || share > even*101/100 {
					t.Errorf("of %d bytes for the flows %b, flow %d gets %d", size, set, flow, share)
				}
			}
		}
	}
}

func TestABundleDoesWithTheFlowsThatOpen(t *testing.T) {
	for name, hinder := range map[string]func(dialer, acceptor end){
		"the dialer's limit":   func(a, _ end) { a.mesh.endpoint.extraFlows.Store(maxExtraFlows - 1) },
		"the acceptor's limit": func(_, b end) { b.mesh.endpoint.extraFlows.Store(maxExtraFlows - 1) },
		"no descriptors":       func(a, _ end) { dialOnlyOnce(a, func(context.Context) error { return syscall.EMFILE }) },
		"no answer": func(a, _ end) {
			dialOnlyOnce(a, func(ctx context.Context) error {
				<-ctx.Done()
				return ctx.Err()
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newBundle(t, network.TCP)
			hinder(a, b)
			awaitFlows(t, a, b, 2)
			sizes := slices.Repeat([]int{1 << 20, 8, 8}, 6)
			transfer(t, a, b, sizes, never)
			transfer(t, b, a, sizes, never)
			if mine, theirs := a.flows().confirmed, b.flows().confirmed; mine.size() != 2 || mine != theirs {
				t.Errorf("the ends deal to the flows %b and %b", mine, theirs)
			}
		})
	}
}

func dialOnlyOnce(e end, fail func(context.Context) error) {
	dial := e.flows().dial
	e.flows().dial = func(ctx context.Context, flow int) (Link, error) {
		if flow > 1 {
			return nil, fail(ctx)
		}
		return dial(ctx, flow)
	}
}

func TestABrokenFlowBreaksTheBundle(t *testing.T) {
	a, b := newBundle(t, network.TCP)
	awaitFlows(t, a, b, maxFlows)
	a.flows().at(2).shut()
	if sendFrame(a, 0, minDealt, false) == nil || expectFrame(b, 0, minDealt) == nil {
		t.Error("an end did not notice")
	}
}

func TestAFrameDealtToUnknownFlowsIsRefused(t *testing.T) {
	for _, set := range []uint64{0, 2, 1 | 1<<maxFlows, 1 | 1<<63} {
		a, b := newBundle(t, network.TCP)
		h, _ := frame(0, minDealt)
		_, err := a.Link.(*bundle).first.Send(&h, binary.LittleEndian.AppendUint64(nil, set), false)
		must(t, err)
		if err := expectFrame(b, 0, minDealt); err == nil || !strings.Contains(err.Error(), "dealt") {
			t.Errorf("the flows %b: %v", set, err)
		}
	}
}
