package gossip

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

var errOtherCell = errors.New("not of this cell")

// A badge shows which cell a node is in: its metadata is the name of the hub.
type badge struct {
	name string
	hub  atomic.Value // a string; unset until a hub joins the node

	adopting sync.Mutex
	list     *memberlist.Memberlist
}

func (b *badge) hubName() string {
	name, _ := b.hub.Load().(string)
	return name
}

// NotifyMerge moves a task to the cell of the hub that joins it. It runs before
// the hub's nodes are offered to NotifyAlive.
func (b *badge) NotifyMerge(nodes []*memberlist.Node) error {
	b.adopting.Lock()
	defer b.adopting.Unlock()
	for _, node := range nodes {
		if node.Name == string(node.Meta) && node.Name != b.hubName() {
			b.hub.Store(node.Name)
			// The timeout is only on waiting for the news to spread; zero is none.
			_ = b.list.UpdateNode(time.Nanosecond)
		}
	}
	return nil
}

// NotifyAlive admits the nodes of a task's own cell.
func (b *badge) NotifyAlive(node *memberlist.Node) error {
	if hub := b.hubName(); node.Name == b.name || hub != "" && hub == string(node.Meta) {
		return nil
	}
	return errOtherCell
}

func (b *badge) NodeMeta(int) []byte           { return []byte(b.hubName()) }
func (*badge) NotifyMsg([]byte)                {}
func (*badge) GetBroadcasts(int, int) [][]byte { return nil }
func (*badge) LocalState(bool) []byte          { return nil }
func (*badge) MergeRemoteState([]byte, bool)   {}
