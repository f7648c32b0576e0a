package executor_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/copse/copse/internal/datapath/executor"
	"github.com/copse/copse/internal/datapath/link"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/transport/network"
)

// toRoot has rank 1 send one frame to rank 0, and wait for nothing.
var toRoot = plan.Spec{Collective: plan.ReduceToRoot}

func (c *cluster) mustRun(t *testing.T, spec plan.Spec, rank int, call *executor.Call) {
	t.Helper()
	if err := c.run(t.Context(), spec, rank, call); err != nil {
		t.Fatal(err)
	}
}

func (c *cluster) start(ctx context.Context, spec plan.Spec, rank int, call *executor.Call) <-chan error {
	done := make(chan error, 1)
	go func() { done <- c.run(ctx, spec, rank, call) }()
	return done
}

func wantLinkError(t *testing.T, err error, peer int) {
	t.Helper()
	if broken, ok := errors.AsType[*executor.LinkError](err); !ok || broken.Peer != peer {
		t.Fatalf("got %v; want a broken link to rank %d", err, peer)
	}
}

func TestMismatchIsFoundBeforeAnyOutput(t *testing.T) {
	changes := map[string]func(*executor.Call){
		"step":      func(c *executor.Call) { c.Header.Step++ },
		"call":      func(c *executor.Call) { c.Header.Call++ },
		"signature": func(c *executor.Call) { c.Header.Signature++ },
		"shorter":   func(c *executor.Call) { *c = *sumOf(input(0, 0, 32)) },
		"longer":    func(c *executor.Call) { *c = *sumOf(input(0, 0, 128)) },
		"shorter, into an unknown size": func(c *executor.Call) {
			c.Values, c.Store = append([]executor.Value{known(make([]byte, 32))}, executor.Unknowns(1)...), newStore()
		},
		"longer, into an unknown size": func(c *executor.Call) {
			c.Values, c.Store = append([]executor.Value{known(make([]byte, 128))}, executor.Unknowns(1)...), newStore()
		},
	}
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		c := newCluster(t, kind, 2)
		for name, change := range changes {
			c.nextVersion()
			c.connect(t)
			c.mustRun(t, toRoot, 1, sumOf(input(1, 0, 64)))
			call := sumOf(input(0, 0, 64))
			change(call)
			err := c.run(t.Context(), toRoot, 0, call)
			if mismatch, ok := errors.AsType[*executor.MismatchError](err); !ok || mismatch.Peer != 1 {
				t.Errorf("%s: got %v; want a mismatch with rank 1", name, err)
			}
			if slices.ContainsFunc(call.Values[plan.Out(0)].Data, func(b byte) bool { return b != 0 }) {
				t.Errorf("%s: the output was written", name)
			}
		}
	})
}

func TestFrameOfTheWrongLengthBreaksTheLink(t *testing.T) {
	c := newCluster(t, network.Auto, 2)
	c.connect(t)
	if done, err := c.members[1].mesh.Link(0).Send(&link.Header{Size: 64, Length: 8}, make([]byte, 8), false); !done {
		t.Fatal("not sent:", err)
	}
	wantLinkError(t, c.run(t.Context(), toRoot, 0, sumOf(make([]byte, 64))), 1)
}

func TestPeerLostInMidFrame(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		c := newCluster(t, kind, 2)
		c.connect(t)
		const size, sent = 64 << 10, 32 << 10
		if _, err := c.members[1].mesh.Link(0).Send(&link.Header{Size: size, Length: size}, make([]byte, sent), false); err != nil {
			t.Fatal(err)
		}
		c.members[1].mesh.Shut(1)
		wantLinkError(t, c.run(t.Context(), toRoot, 0, sumOf(make([]byte, size))), 1)

		// Nothing of that frame may linger in the executor.
		c.nextVersion()
		trial{spec: toRoot, sizes: []int{64}}.run(t, c)
	})
}

func TestRefusedLinkNamesThePeer(t *testing.T) {
	c := newCluster(t, network.TCP, 2)
	c.members[1].mesh.Close()
	wantLinkError(t, c.run(t.Context(), toRoot, 0, sumOf(nil)), 1)
}

func TestStoreErrorsEndTheCall(t *testing.T) {
	failure := errors.New("the store failed")
	spec := plan.Spec{Collective: plan.ReduceToRoot, Ordered: true}
	c := newCluster(t, network.Auto, 2)
	for _, s := range []*store{{roomErr: failure}, {foldErr: failure, rooms: map[int][]byte{}}} {
		c.nextVersion()
		c.connect(t)
		c.mustRun(t, spec, 1, sumOf(make([]byte, 8)))
		call := &executor.Call{Values: executor.Unknowns(plan.Build(c.group, spec, 0).Values), Store: s}
		call.Values[plan.In(0)] = known(make([]byte, 8))
		if err := c.run(t.Context(), spec, 0, call); !errors.Is(err, failure) {
			t.Errorf("%+v: got %v", s, err)
		}
	}
}

// A member that shuts its own links must not blame the peer for it.
func TestShutIsNoLinkError(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		t.Parallel() // each waits for the report of a long wait
		c := newCluster(t, kind, 2)
		c.connect(t)
		m := c.members[0]
		m.links.alone = true
		done := c.start(t.Context(), toRoot, 0, sumOf(nil))
		if peers := <-m.reports; !slices.Equal(peers, []int{1}) {
			t.Errorf("waiting for %v; want rank 1", peers)
		}
		m.mesh.Shut(1)
		if err := <-done; !errors.Is(err, executor.ErrStopped) {
			t.Errorf("got %v; want ErrStopped", err)
		}
		if peers := <-m.reports; peers != nil {
			t.Errorf("waiting for %v after the call", peers)
		}
	})
}

func TestContextEndsAWait(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		c := newCluster(t, kind, 2)
		c.connect(t)
		ctx, cancel := context.WithCancel(t.Context())
		done := c.start(ctx, toRoot, 0, sumOf(nil))
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestContextEndsACallThatNeverWaits(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := newCluster(t, network.Auto, 1).run(ctx, allReduce, 0, sumOf(noise)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// Rank 1 never dials, so it waits here without I/O, and the clock can be fake.
func TestWaitForALink(t *testing.T) {
	endpoints := listen(t, network.TCP, 2)
	synctest.Test(t, func(t *testing.T) {
		c := join(t, endpoints)
		m := c.members[1]
		ctx, cancel := context.WithCancel(t.Context())
		done := c.start(ctx, toRoot, 1, sumOf(nil))
		if peers := <-m.reports; !slices.Equal(peers, []int{0}) {
			t.Errorf("waiting for %v; want rank 0", peers)
		}
		began := time.Now()
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v; want the context's error", err)
		}

		done = c.start(t.Context(), toRoot, 1, sumOf(nil))
		synctest.Wait()
		m.mesh.Shut(1)
		for _, err := range []error{<-done, c.run(t.Context(), toRoot, 1, sumOf(nil))} {
			if !errors.Is(err, executor.ErrStopped) {
				t.Errorf("got %v; want ErrStopped", err)
			}
		}
		if waited := time.Since(began); waited != 0 {
			t.Errorf("it took a timer of %v to notice", waited)
		}
	})
}
