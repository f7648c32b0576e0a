package gossip

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// A peerSet lists the living nodes that a task knows, since memberlist's own list cannot
// be read safely. Some may be of clusters that the task was in before.
type peerSet struct {
	own *clusterTag

	mu    sync.Mutex
	seeds map[string]string // by node
}

func newPeerSet(own *clusterTag) *peerSet { return &peerSet{own: own, seeds: make(map[string]string)} }

func (r *peerSet) NotifyJoin(node *memberlist.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seeds[node.Name] = string(node.Meta)
}

func (r *peerSet) NotifyUpdate(node *memberlist.Node) { r.NotifyJoin(node) }

func (r *peerSet) NotifyLeave(node *memberlist.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.seeds, node.Name)
}

// AckPayload counts the nodes of the task's cluster, in one byte.
func (r *peerSet) AckPayload() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	own, count := r.own.seedName(), 0
	for _, seed := range r.seeds {
		if seed == own {
			count++
		}
	}
	return []byte{byte(min(count, math.MaxUint8))}
}

func (*peerSet) NotifyPingComplete(*memberlist.Node, time.Duration, []byte) {}
