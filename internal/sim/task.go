package sim

import (
	"fmt"
	"iter"
	"time"

	"github.com/copse/copse/internal/wire"
)

// A task is one incarnation. Its program is a coroutine, so it reads like the
// real one, and yet only one thing runs at a time.
type task struct {
	*world
	name string
	peer *wire.Peer

	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	halt   func()
	waking bool
	// backlog holds what reached the task while it was frozen.
	backlog []func()

	group *group
	client

	// What faults have done to it. ctx is why its context has ended, if it has.
	ctx                 error
	dead, frozen        bool
	leaving, deviant    bool
	dawdle, cutOffUntil time.Duration
	// unreachable: it has at some time been frozen or cut off.
	unreachable bool

	// The driver's record of it: how it ended, whether this run of the driver has
	// acted on that, and whether it has heard the task's seat.
	ending         *wire.Departure
	removed, heard bool
}

// halted unwinds the program of a task that has died.
type halted struct{}

// launch starts a task after a while.
func (w *world) launch(id string, wait time.Duration) {
	w.starting++
	w.after(wait, func() {
		w.starting--
		incarnation := uint64(len(w.tasks) + 1)
		t := &task{
			world: w, name: fmt.Sprintf("%s#%d", id, incarnation),
			peer: &wire.Peer{Id: id, Incarnation: incarnation, Host: pick(w.rand, "a", "b", "c")},
		}
		w.tasks = append(w.tasks, t)
		t.resume, t.halt = iter.Pull(func(yield func(struct{}) bool) {
			defer func() {
				if r := recover(); r != nil && r != (halted{}) {
					panic(r)
				}
			}()
			t.yield = yield
			t.main()
		})
		t.dial()
		t.wake()
	})
}

// exit ends the process. One that vanishes closes no connection.
func (t *task) exit(vanish bool) {
	t.logf(t.name, "exits")
	t.dead = true
	t.halt()
	if t.stream != nil {
		t.stream.sever()
	}
	noticed := t.delay()
	if vanish {
		noticed = t.upTo(longest)
	} else if t.group != nil {
		t.group.shut()
	}
	t.after(noticed, func() { t.driver.bury(t) })
	if t.restarts > 0 && !t.succeeded() {
		t.restarts--
		t.launch(t.peer.Id, t.upTo(time.Second))
	}
}

// do runs something in the task's process, as soon as that can run.
func (t *task) do(f func()) {
	switch {
	case t.dead:
	case t.frozen:
		t.backlog = append(t.backlog, f)
	default:
		f()
	}
}

func (t *task) thaw() {
	t.logf(t.name, "thaws")
	backlog := t.backlog
	t.frozen, t.backlog = false, nil
	for _, f := range backlog {
		t.do(f)
	}
}

// wake has the program look again at what it waits for. That takes a while, in
// which directives may overtake it.
func (t *task) wake() {
	if t.waking || t.dead {
		return
	}
	t.waking = true
	t.after(t.delay()/4, func() {
		t.do(func() {
			t.waking = false
			if _, running := t.resume(); !running {
				t.exit(false)
			}
		})
	})
}

func (t *task) interrupt(err error) {
	if t.ctx == nil {
		t.ctx = err
		t.wake()
	}
}

// wait blocks the program until ready, or until the limit has passed.
func (t *task) wait(limit time.Duration, ready func() bool) bool {
	for start, armed := t.now, limit == never; !ready(); armed = true {
		if t.now-start >= limit {
			return false
		}
		if !armed {
			t.after(limit, t.wake)
		}
		t.block()
	}
	return true
}

func (t *task) block() {
	if !t.yield(struct{}{}) {
		panic(halted{})
	}
}

// pause marks a place where the real program holds no lock.
func (t *task) pause() {
	t.tempt(t)
	t.wake()
	t.block()
}
