package gossip

import (
	"testing"

	"github.com/hashicorp/memberlist"
)

func TestPeerSetCountsTheCurrentCluster(t *testing.T) {
	b := &clusterTag{name: "self"}
	r := newPeerSet(b)
	node := func(name, seed string) *memberlist.Node { return &memberlist.Node{Name: name, Meta: []byte(seed)} }
	moveTo := func(seed string) {
		b.seed.Store(seed)
		r.NotifyUpdate(node("self", seed))
	}
	want := func(when string, count byte) {
		t.Helper()
		if got := r.AckPayload()[0]; got != count {
			t.Errorf("%s: the count is %d, want %d", when, got, count)
		}
	}

	moveTo("x")
	r.NotifyJoin(node("x", "x"))
	r.NotifyJoin(node("mate", "x"))
	want("in its first cluster", 3)
	moveTo("y")
	r.NotifyJoin(node("y", "y"))
	want("in another", 2)
	moveTo("x") // memberlist does not tell again of nodes that it has
	want("back in the first", 3)
	r.NotifyLeave(node("mate", "x"))
	want("after a death", 2)
}
