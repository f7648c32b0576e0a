package gossip

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// A roll lists the living nodes that a task knows, since memberlist's own list cannot
// be read safely. Some may be of cells that the task was in before.
type roll struct {
	own *badge

	mu   sync.Mutex
	hubs map[string]string // by node
}

func newRoll(own *badge) *roll { return &roll{own: own, hubs: make(map[string]string)} }

func (r *roll) NotifyJoin(node *memberlist.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hubs[node.Name] = string(node.Meta)
}

func (r *roll) NotifyUpdate(node *memberlist.Node) { r.NotifyJoin(node) }

func (r *roll) NotifyLeave(node *memberlist.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.hubs, node.Name)
}

// AckPayload counts the nodes of the task's cell, in one byte.
func (r *roll) AckPayload() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	own, count := r.own.hubName(), 0
	for _, hub := range r.hubs {
		if hub == own {
			count++
		}
	}
	return []byte{byte(min(count, math.MaxUint8))}
}

func (*roll) NotifyPingComplete(*memberlist.Node, time.Duration, []byte) {}
