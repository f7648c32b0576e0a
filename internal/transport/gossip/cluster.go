package gossip

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// A cluster is the driver's side of one cluster.
type cluster struct {
	node *Node
	name string // the seed's

	// Guarded by node.mu.
	size  int             // its targets
	alive map[string]bool // the nodes that the seed lists and has not declared dead

	mu   sync.Mutex // taken before node.mu
	seed *instance  // nil before the first join
}

// clusterWithRoom passes over the clusters that still list an ended task. Otherwise,
// when tasks are replaced quickly, a cluster would spend its probes on the dead.
func (n *Node) clusterWithRoom() *cluster {
	for _, c := range n.clusters {
		if c.size < n.tuning.clusterSize && !c.listsForgotten() {
			return c
		}
	}
	name := fmt.Sprintf("%s.%d", nodeName(n.config.Incarnation), len(n.clusters))
	c := &cluster{node: n, name: name, alive: make(map[string]bool)}
	n.clusters = append(n.clusters, c)
	return c
}

func (c *cluster) listsForgotten() bool {
	for name := range c.alive {
		if name != c.name && c.target(name) == nil {
			return true
		}
	}
	return false
}

// open returns the seed, and starts it if need be.
func (c *cluster) open() (seed *instance, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.node.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	if c.seed == nil {
		b := &clusterTag{name: c.name}
		b.seed.Store(c.name)
		conf := c.node.listConfig(b)
		conf.Alive, conf.Events, conf.Ping = c, c, c
		c.seed, err = open(c.node.config.Site, conf)
	}
	return c.seed, err
}

func (c *cluster) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seed != nil {
		c.seed.close()
	}
}

// target returns the named target if it is this cluster's. The caller holds node.mu.
func (c *cluster) target(name string) *target {
	if t := c.node.targets[name]; t != nil && t.cluster == c {
		return t
	}
	return nil
}

// NotifyAlive admits only the cluster's targets, so that stale gossip cannot bring
// back a task that has ended, and only with the clusterTag that newcomers will ask for.
func (c *cluster) NotifyAlive(node *memberlist.Node) error {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	if node.Name != c.name && c.target(node.Name) == nil || string(node.Meta) != c.name {
		return errOtherCluster
	}
	return nil
}

func (c *cluster) NotifyJoin(node *memberlist.Node) {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	c.alive[node.Name] = true
}

func (c *cluster) NotifyLeave(node *memberlist.Node) {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	delete(c.alive, node.Name)
	if t := c.target(node.Name); t != nil {
		t.silentAt = time.Now()
	}
}

// NotifyPingComplete holds a task's count of the cluster against the seed's.
func (c *cluster) NotifyPingComplete(node *memberlist.Node, _ time.Duration, count []byte) {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	switch t := c.target(node.Name); {
	case t == nil:
	case len(count) == 1 && int(count[0]) < len(c.alive):
		t.shortAcks++
	default:
		t.shortAcks = 0
	}
}

func (*cluster) NotifyUpdate(*memberlist.Node) {}
func (*cluster) AckPayload() []byte            { return nil }
