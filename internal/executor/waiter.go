package executor

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/copse/copse/internal/link"
)

// A wait has three stages. Spinning catches a peer that is a few hundred
// nanoseconds away. Yielding lets a peer that shares the core run, and saves
// the cost of a wake-up. Sleeping costs nothing however long it lasts.
const (
	spins  = 200
	yields = 500
	// maxSleep is how late a sleeper may notice that its context has ended.
	maxSleep = 50 * time.Millisecond
	// longWait is when a wait is worth telling the driver of.
	longWait = time.Second
)

const nobody = -1

// A waiter passes the time while a call can make no progress.
type waiter struct {
	mesh    *link.Mesh
	held    func(peers []int)
	crowded bool

	polls    int       // since the last progress
	since    time.Time // of the first sleep since then
	reported bool
}

// progress ends a wait.
func (w *waiter) progress() {
	if w.polls == 0 {
		return
	}
	w.polls, w.since = 0, time.Time{}
	if w.reported {
		w.reported = false
		w.held(nil)
	}
}

func (w *waiter) interrupted(ctx context.Context) error {
	if w.mesh.Stopped() {
		return ErrStopped
	}
	return ctx.Err()
}

// idle waits a little for data from one rank, or room towards another.
func (w *waiter) idle(ctx context.Context, from, to int) error {
	w.polls++
	if w.polls <= spins && !w.crowded {
		return nil
	}
	if err := w.interrupted(ctx); err != nil {
		return err
	}
	if w.polls <= spins+yields {
		if link.SharesProcess() {
			runtime.Gosched()
		}
		link.Yield()
		return nil
	}
	if w.overdue() {
		w.held(slices.Compact(slices.DeleteFunc([]int{from, to}, func(rank int) bool { return rank == nobody })))
	}
	link.Sleep(w.link(from), w.link(to), maxSleep)
	return nil
}

func (w *waiter) link(rank int) link.Link {
	if rank == nobody {
		return nil
	}
	return w.mesh.Link(rank)
}

// awaitLinks waits until there may be news of the links to the peers.
func (w *waiter) awaitLinks(ctx context.Context, peers []int) error {
	// The signal of a shut may have gone to an earlier call.
	if err := w.interrupted(ctx); err != nil {
		return err
	}
	w.polls++
	if w.overdue() {
		w.held(peers)
	}
	select {
	case <-w.mesh.Changed():
	case <-ctx.Done():
	case <-time.After(longWait):
	}
	return w.interrupted(ctx)
}

// overdue is true once in each wait, when it has become a long one.
func (w *waiter) overdue() bool {
	if w.since.IsZero() {
		w.since = time.Now()
	}
	if w.reported || time.Since(w.since) < longWait {
		return false
	}
	w.reported = true
	return true
}
