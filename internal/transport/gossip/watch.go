package gossip

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

const (
	// joiners is how many joins run at once. One to a frozen node lasts until its
	// timeout.
	joiners = 8
	// maxShortAcks is how many acks in a row may count too few nodes, while the
	// news is still on its way.
	maxShortAcks = 1
)

// A target is a watched node. Node.mu guards the fields that change.
type target struct {
	incarnation uint64
	address     string
	cluster     *cluster

	joining   bool
	due       time.Time // of the next join; zero before the first
	silentAt  time.Time // from when it is silent, unless it is alive; zero before the first join
	shortAcks int       // its latest acks that counted fewer nodes than the seed lists
}

// Watch brings a task's node into the gossip, in the background, and joins it
// again now and then while it is not known to be alive, or has missed news. It
// never blocks. For an incarnation that is watched already it does nothing.
func (n *Node) Watch(incarnation uint64, address string) {
	name := nodeName(incarnation)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil || n.targets[name] != nil {
		return
	}
	if len(n.clusters) == 0 { // only the driver pays for workers
		n.startWorkers()
	}
	c := n.clusterWithRoom()
	c.size++
	n.targets[name] = &target{incarnation: incarnation, address: address, cluster: c}
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// Forget stops watching a task that has ended.
func (n *Node) Forget(incarnation uint64) {
	name := nodeName(incarnation)
	n.mu.Lock()
	defer n.mu.Unlock()
	if t := n.targets[name]; t != nil {
		t.cluster.size--
		delete(n.targets, name)
	}
}

// Silent returns, in order, the watched nodes that have been declared dead, or
// could not be joined for as long as that takes. One that answers again drops
// out. It is cheap enough to poll.
func (n *Node) Silent() []uint64 {
	now := time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	var silent []uint64
	for name, t := range n.targets {
		if !t.cluster.alive[name] && !t.silentAt.IsZero() && !now.Before(t.silentAt) {
			silent = append(silent, t.incarnation)
		}
	}
	slices.Sort(silent)
	return silent
}

func (n *Node) startWorkers() {
	joins := make(chan *target)
	n.workers.Go(func() {
		defer close(joins)
		n.dispatch(joins)
	})
	for range joiners {
		n.workers.Go(func() {
			for t := range joins {
				n.join(t)
			}
		})
	}
}

func (n *Node) dispatch(joins chan<- *target) {
	tick := time.NewTicker(n.tuning.join / 2)
	defer tick.Stop()
	for n.ctx.Err() == nil {
		if t := n.claim(); t != nil {
			joins <- t
			continue
		}
		select {
		case <-n.wake:
		case <-tick.C:
		case <-n.ctx.Done():
		}
	}
}

// claim picks the target whose join is longest overdue, which puts newcomers
// before the nodes that have failed to answer.
func (n *Node) claim() (next *target) {
	now := time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, t := range n.targets {
		if t.joining || t.due.After(now) || next != nil && !t.due.Before(next.due) {
			continue
		}
		if t.shortAcks > maxShortAcks || !t.cluster.alive[name] {
			next = t
		}
	}
	if next != nil {
		next.joining = true
	}
	return next
}

func (n *Node) join(t *target) {
	if seed, err := t.cluster.open(); err != nil {
		// The fault is the driver's, so it does not count against the target.
		fmt.Fprintf(n.log, "cannot open a gossip seed: %v", err)
	} else {
		n.mu.Lock()
		if t.silentAt.IsZero() {
			t.silentAt = time.Now().Add(n.tuning.death())
		}
		n.mu.Unlock()
		// memberlist would look up a host name, and Close could not stop that.
		if _, err := netip.ParseAddrPort(t.address); err == nil {
			// A node answers before it takes the seed's clusterTag, so the seed admits it
			// only on a second exchange.
			if _, err := seed.list.Join([]string{t.address}); err == nil {
				_, _ = seed.list.Join([]string{t.address})
			}
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	t.joining, t.due, t.shortAcks = false, time.Now().Add(n.tuning.join), 0
}
