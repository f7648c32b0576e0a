package federated

import (
	"fmt"
	"sync/atomic"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
)

// A batch is what one site is sent in one step.
type batch struct {
	Analysis int
	Requests []Request
	// Pooled, unless 0, is the number of cells that the sites pool.
	Pooled int
	// Last says that the federation is over.
	Last bool
}

// A channel is the calls of which a step consists. In a flat tree, requests and answers
// go straight between the leader and each site. Mask seeds come between, and only for a pool.
//
// A site's errors travel in its answer, and never abort the step, since the cause of an
// abort is told to every member.
type channel struct {
	requests *groupcomm.Scatter[batch]
	answers  *groupcomm.Gather[Answer]
	seeds    *groupcomm.AllToAll[maskSeed]
	// traffic counts the bytes of requests and answers.
	traffic *atomic.Int64
}

func newChannel(g *groupcomm.Group) (channel, error) {
	if !g.Topology().Shape.Flat {
		return channel{}, fmt.Errorf("group %q is not flat, so sites would pass on each other's answers; declare it with topology.Shape{Flat: true}", g.Name())
	}
	root, traffic := groupcomm.Root(g.Topology().Leader), new(atomic.Int64)
	return channel{
		requests: groupcomm.NewScatter(g, "requests", metered[[]batch]{codec.Gob[[]batch](), traffic}, root),
		answers:  groupcomm.NewGather(g, "answers", metered[Answer]{codec.Gob[Answer](), traffic}, root),
		seeds:    groupcomm.NewAllToAll(g, "seeds", codec.Gob[maskSeed]()),
		traffic:  traffic,
	}, nil
}

// metered counts the bytes that a codec writes and reads.
type metered[T any] struct {
	codec.Codec[T]
	bytes *atomic.Int64
}

func (m metered[T]) Append(buf []byte, v T) ([]byte, error) {
	longer, err := m.Codec.Append(buf, v)
	m.bytes.Add(int64(len(longer) - len(buf)))
	return longer, err
}

func (m metered[T]) Decode(data []byte, dst *T) error {
	m.bytes.Add(int64(len(data)))
	return m.Codec.Decode(data, dst)
}
