package executor_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/copse/copse/internal/datapath/executor"
	"github.com/copse/copse/internal/datapath/kernel"
	"github.com/copse/copse/internal/datapath/link"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/datapath/wait"
	"github.com/copse/copse/internal/transport/network"
	"github.com/copse/copse/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eachKind(t *testing.T, test func(*testing.T, network.LinkKind)) {
	t.Run("tcp", func(t *testing.T) { test(t, network.TCP) })
	if runtime.GOOS == "linux" {
		t.Run("shm", func(t *testing.T) { test(t, network.SHM) })
	}
}

type member struct {
	*executor.Executor
	mesh    *link.Mesh
	links   *links
	reports chan []int
}

// links can have a member wait as if it had a process to itself, which is how tasks run outside tests.
type links struct {
	*link.Mesh
	alone bool
}

func (l *links) SharesProcess() bool { return !l.alone }

// A cluster is a group whose members are all in this process.
type cluster struct {
	group   plan.Group
	version uint64
	seats   []link.Seat
	cores   int
	members []member
}

func newCluster(t *testing.T, kind network.LinkKind, size int) *cluster {
	return join(t, listen(t, kind, size))
}

func listen(t *testing.T, kind network.LinkKind, size int) (endpoints []*link.Endpoint) {
	for range size {
		// The incarnation names a socket, which other processes can see.
		e, err := link.Listen(link.Config{Incarnation: rand.Uint64(), MaxRanks: size, Kind: kind, Site: network.Loopback})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(e.Close)
		endpoints = append(endpoints, e)
	}
	return endpoints
}

func join(t *testing.T, endpoints []*link.Endpoint) *cluster {
	c := &cluster{cores: 2}
	c.group.Topology = &topology.Topology{Members: make([]topology.Member, len(endpoints))}
	for _, e := range endpoints {
		m := member{mesh: e.NewMesh(1), reports: make(chan []int, 1024)}
		m.links = &links{Mesh: m.mesh}
		t.Cleanup(m.mesh.Close)
		m.Executor = executor.New(m.mesh, wait.New(m.links, func(peers []int) { m.reports <- slices.Clone(peers) }))
		c.members = append(c.members, m)
		c.seats = append(c.seats, link.Seat{Number: 1, Address: e.Address()})
	}
	c.nextVersion()
	return c
}

func (c *cluster) nextVersion() {
	c.version++
	for rank, m := range c.members {
		m.mesh.Begin(c.version, c.seats, rank)
		m.Begin(wait.Place{Index: rank, Members: len(c.members), Cores: c.cores})
	}
}

func (c *cluster) run(ctx context.Context, spec plan.Spec, rank int, call *executor.Call) error {
	return c.members[rank].Run(ctx, plan.Build(c.group, spec, rank), call)
}

// runAll makes one call on every member.
func (c *cluster) runAll(t *testing.T, spec plan.Spec, calls []*executor.Call) {
	t.Helper()
	plans := make([]*plan.Plan, len(calls))
	for rank := range plans {
		plans[rank] = plan.Build(c.group, spec, rank)
	}
	c.runPlans(t, spec.Collective.String(), plans, calls)
}

// runPlans runs each member's plan. The first failure ends the others.
func (c *cluster) runPlans(t *testing.T, name string, plans []*plan.Plan, calls []*executor.Call) {
	t.Helper()
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var running sync.WaitGroup
	for rank, call := range calls {
		running.Go(func() {
			if err := c.members[rank].Run(ctx, plans[rank], call); err != nil {
				cancel(err)
			}
		})
	}
	running.Wait()
	if err := context.Cause(ctx); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
}

var allReduce = plan.Spec{Collective: plan.AllReduce}

// connect opens the links that an allreduce uses.
func (c *cluster) connect(t *testing.T) {
	t.Helper()
	calls := make([]*executor.Call, len(c.members))
	for rank := range calls {
		calls[rank] = sumOf(nil)
	}
	c.runAll(t, allReduce, calls)
}

func known(data []byte) executor.Value { return executor.Value{Data: data, Size: len(data)} }

const unit = 4

var sum = kernel.For[uint32](kernel.Sum)

// sumOf returns a call that reduces the input to an output of the same size.
func sumOf(input []byte) *executor.Call {
	values := []executor.Value{known(input), known(make([]byte, len(input)))}
	return &executor.Call{Values: values, Kernel: sum, Unit: unit}
}

// A store folds by concatenation, which is associative and shows any disorder.
type store struct {
	rooms            map[int][]byte
	roomErr, foldErr error
}

func newStore() *store { return &store{rooms: map[int][]byte{}} }

func (s *store) Room(value, size int) ([]byte, error) {
	if s.roomErr != nil {
		return nil, s.roomErr
	}
	s.rooms[value] = make([]byte, size)
	return s.rooms[value], nil
}

func (s *store) Fold(left, right []byte, _ bool) ([]byte, error) {
	return slices.Concat(left, right), s.foldErr
}
