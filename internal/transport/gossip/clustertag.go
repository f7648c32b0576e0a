package gossip

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

var errOtherCluster = errors.New("not of this cluster")

// A clusterTag shows which cluster a node is in: its metadata is the name of the seed.
type clusterTag struct {
	name string
	seed atomic.Value // a string; unset until a seed joins the node

	adopting sync.Mutex
	list     *memberlist.Memberlist
}

func (b *clusterTag) seedName() string {
	name, _ := b.seed.Load().(string)
	return name
}

// NotifyMerge moves a task to the cluster of the seed that joins it. It runs before
// the seed's nodes are offered to NotifyAlive.
func (b *clusterTag) NotifyMerge(nodes []*memberlist.Node) error {
	b.adopting.Lock()
	defer b.adopting.Unlock()
	for _, node := range nodes {
		if node.Name == string(node.Meta) && node.Name != b.seedName() {
			b.seed.Store(node.Name)
			// The timeout is only on waiting for the news to spread; zero is none.
			_ = b.list.UpdateNode(time.Nanosecond)
		}
	}
	return nil
}

// NotifyAlive admits the nodes of a task's own cluster.
func (b *clusterTag) NotifyAlive(node *memberlist.Node) error {
	if seed := b.seedName(); node.Name == b.name || seed != "" && seed == string(node.Meta) {
		return nil
	}
	return errOtherCluster
}

func (b *clusterTag) NodeMeta(int) []byte           { return []byte(b.seedName()) }
func (*clusterTag) NotifyMsg([]byte)                {}
func (*clusterTag) GetBroadcasts(int, int) [][]byte { return nil }
func (*clusterTag) LocalState(bool) []byte          { return nil }
func (*clusterTag) MergeRemoteState([]byte, bool)   {}
