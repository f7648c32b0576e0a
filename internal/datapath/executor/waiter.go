package executor

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/copse/copse/internal/datapath/link"
)

// A wait has three stages. Spinning catches a peer that is a few hundred
// nanoseconds away. Yielding lets a peer that shares the core run, and saves
// the cost of a wake-up. Sleeping costs nothing however long it lasts.
const (
	spins  = 200
	yields = 500
	// crowdedYields is fewer, since a core that only yields draws no work from others.
	crowdedYields = 100
	// homing is how often a member in a crowd checks that it is on its own core.
	homing = 5 * time.Millisecond
	// A sleeper may notice this late that its context was cancelled. In a long wait,
	// waking often would be most of what a task costs.
	shortSleep, longSleep = 50 * time.Millisecond, 250 * time.Millisecond
	// LongWait is when a wait is worth telling the driver of.
	LongWait = time.Second
)

const nobody = -1

var epoch = time.Now()

// now reads only the monotonic clock, which is the cheaper.
func now() time.Duration { return time.Since(epoch) }

// A Place is where a member stands among those that share its cores.
type Place struct{ Index, Members, Cores int }

// A waiter passes the time while a call can make no progress.
type waiter struct {
	mesh  *link.Mesh
	held  func(peers []int)
	place Place
	homed time.Duration
	meter meter
	shy   shyness

	polls    int           // since the last progress
	since    time.Duration // of the first sleep since then
	reported bool
}

// progress ends a wait.
func (w *waiter) progress() {
	if w.polls = 0; w.since != 0 {
		w.wake()
	}
}

// wake ends a wait that came to sleeping.
func (w *waiter) wake() {
	if w.reported {
		w.held(nil)
	}
	w.since, w.reported = 0, false
}

// interrupted returns why a wait for some ranks must end, if it must.
func (w *waiter) interrupted(ctx context.Context, ranks ...int) error {
	if w.mesh.Stopped() {
		return ErrStopped
	}
	if err := ctx.Err(); err != nil {
		return &WaitError{distinct(ranks...), err}
	}
	return nil
}

// distinct returns a copy of ranks that has nobody, and neighbouring repeats, taken out.
func distinct(ranks ...int) []int {
	return slices.Compact(slices.DeleteFunc(append([]int(nil), ranks...), func(rank int) bool { return rank == nobody }))
}

// idle waits a little for data from one rank, or room towards another.
func (w *waiter) idle(ctx context.Context, from, to int) error {
	w.polls++
	crowded := w.place.Members > w.place.Cores
	if w.polls <= spins && !crowded {
		return nil
	}
	w.meter.slow()
	if err := w.interrupted(ctx, from, to); err != nil {
		return err
	}
	if early := w.polls <= crowdedYields || w.polls <= spins+yields && !crowded; early && w.yield(crowded) {
		return nil
	}
	if w.overdue() {
		w.held(distinct(from, to))
	}
	sleep := shortSleep
	if deadline, has := ctx.Deadline(); w.reported && (!has || time.Until(deadline) > longSleep) {
		sleep = longSleep
	}
	link.Sleep(w.link(from), w.link(to), sleep)
	return nil
}

// yield lets others run, unless that has lately cost too much.
func (w *waiter) yield(crowded bool) (ok bool) {
	if link.SharesProcess() {
		runtime.Gosched() // to give up the core would hold up the other tasks too
		return true
	}
	roughly := w.meter.roughNow()
	if roughly < w.shy.until {
		return false
	}
	if crowded && roughly-w.homed > homing {
		// A call is as slow as the fullest core, and Linux leaves three tasks that
		// yield on one core and one on the next for seconds.
		w.homed = now()
		moveHome(w.place)
	}
	limit := yieldLimit(w.place, w.meter.largest)
	if crowded && w.meter.last < limit { // a crowd's calls are mostly yields, and cannot spare the clock
		yield()
		return true
	}
	before := now()
	yield()
	if after := now(); after-before > limit {
		w.shy.note(before, after)
	}
	return true
}

func (w *waiter) link(rank int) link.Link {
	if rank == nobody {
		return nil
	}
	return w.mesh.Link(rank)
}

// awaitLinks waits until there may be news of the links to the peers.
func (w *waiter) awaitLinks(ctx context.Context, peers []int) error {
	w.meter.slow()
	// The signal of a shut may have gone to an earlier call.
	if err := w.interrupted(ctx, peers...); err != nil {
		return err
	}
	if w.overdue() {
		w.held(peers)
	}
	select {
	case <-w.mesh.Changed():
	case <-ctx.Done():
	case <-time.After(LongWait):
	}
	return w.interrupted(ctx, peers...)
}

// overdue is true once in each wait, when it has become a long one.
func (w *waiter) overdue() bool {
	if w.since == 0 {
		w.since = now()
	}
	if w.reported || now()-w.since < LongWait {
		return false
	}
	w.reported = true
	return true
}
