package gossip

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// A cell is the driver's side of one cluster.
type cell struct {
	node *Node
	name string // the hub's

	// Guarded by node.mu.
	size  int             // its targets
	alive map[string]bool // the nodes that the hub lists and has not declared dead

	mu  sync.Mutex // taken before node.mu
	hub *instance  // nil before the first join
}

// cellWithRoom passes over the cells that still list an ended task. Otherwise,
// when tasks are replaced quickly, a cell would spend its probes on the dead.
func (n *Node) cellWithRoom() *cell {
	for _, c := range n.cells {
		if c.size < n.tuning.cellSize && !c.listsForgotten() {
			return c
		}
	}
	name := fmt.Sprintf("%s.%d", nodeName(n.config.Incarnation), len(n.cells))
	c := &cell{node: n, name: name, alive: make(map[string]bool)}
	n.cells = append(n.cells, c)
	return c
}

func (c *cell) listsForgotten() bool {
	for name := range c.alive {
		if name != c.name && c.target(name) == nil {
			return true
		}
	}
	return false
}

// open returns the hub, and starts it if need be.
func (c *cell) open() (hub *instance, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.node.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	if c.hub == nil {
		b := &badge{name: c.name}
		b.hub.Store(c.name)
		conf := c.node.listConfig(b)
		conf.Alive, conf.Events, conf.Ping = c, c, c
		c.hub, err = open(c.node.config.Site, conf)
	}
	return c.hub, err
}

func (c *cell) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hub != nil {
		c.hub.close()
	}
}

// target returns the named target if it is this cell's. The caller holds node.mu.
func (c *cell) target(name string) *target {
	if t := c.node.targets[name]; t != nil && t.cell == c {
		return t
	}
	return nil
}

// NotifyAlive admits only the cell's targets, so that stale gossip cannot bring
// back a task that has ended, and only with the badge that newcomers will ask for.
func (c *cell) NotifyAlive(node *memberlist.Node) error {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	if node.Name != c.name && c.target(node.Name) == nil || string(node.Meta) != c.name {
		return errOtherCell
	}
	return nil
}

func (c *cell) NotifyJoin(node *memberlist.Node) {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	c.alive[node.Name] = true
}

func (c *cell) NotifyLeave(node *memberlist.Node) {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	delete(c.alive, node.Name)
	if t := c.target(node.Name); t != nil {
		t.silentAt = time.Now()
	}
}

// NotifyPingComplete holds a task's count of the cell against the hub's.
func (c *cell) NotifyPingComplete(node *memberlist.Node, _ time.Duration, count []byte) {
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

func (*cell) NotifyUpdate(*memberlist.Node) {}
func (*cell) AckPayload() []byte            { return nil }
