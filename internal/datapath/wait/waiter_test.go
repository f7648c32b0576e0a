package wait

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// A trace stands for the links and the system, and counts what a waiter asks of them.
type trace struct {
	events []event
	shared bool
	socket bool
	// yieldTime is how long a yield takes.
	yieldTime time.Duration
}

type event struct {
	what  string
	times int
}

func (tr *trace) add(what string) {
	if len(tr.events) == 0 || tr.events[len(tr.events)-1].what != what {
		tr.events = append(tr.events, event{what: what})
	}
	tr.events[len(tr.events)-1].times++
}

func (tr *trace) Changed() <-chan struct{} { return nil }
func (tr *trace) IsSocket(int) bool        { return tr.socket }
func (tr *trace) SharesProcess() bool      { return tr.shared }

func (tr *trace) Sleep(_, _ int, timeout time.Duration) {
	tr.add(fmt.Sprint("sleep ", timeout))
	time.Sleep(timeout)
}

func (tr *trace) want(t *testing.T, events ...event) {
	t.Helper()
	if !slices.Equal(tr.events, events) {
		t.Errorf("the waiter did %v, want %v", tr.events, events)
	}
	tr.events = nil
}

// poll is a call that finds nothing from rank 1 so many times, and returns how often it spun.
func poll(ctx context.Context, w *Waiter, times int) (spun int) {
	for range times {
		if w.Spin(1, NoRank) {
			spun++
		} else {
			w.Pause(ctx, 1, NoRank)
		}
	}
	return spun
}

// traced runs a test on a fake clock.
func traced(t *testing.T, place Place, test func(*testing.T, *Waiter, *trace)) {
	defer func(start time.Time) { epoch = start }(epoch)
	synctest.Test(t, func(t *testing.T) {
		epoch = time.Now().Add(-time.Hour)
		tr := &trace{}
		w := New(tr, func(ranks []int) { tr.add(fmt.Sprint("report ", ranks)) })
		w.Place, w.quota = place, noQuota
		w.system = system{
			yield:      func() { tr.add("yield"); time.Sleep(tr.yieldTime) },
			moveToCore: func(Place) { tr.add("move") },
		}
		test(t, w, tr)
	})
}

var ownCore, sharedCore = Place{Members: 2, Cores: 2}, Place{Members: 4, Cores: 2}

func TestAWaitSpinsYieldsSleepsAndReports(t *testing.T) {
	traced(t, ownCore, func(t *testing.T, w *Waiter, tr *trace) {
		const short = int(Long / shortSleep)
		for range 2 {
			if spun := poll(t.Context(), w, spins+yields+short+3); spun != spins {
				t.Errorf("it spun %d times", spun)
			}
			w.Progress()
			tr.want(t, event{"yield", yields}, event{"sleep 50ms", short}, event{"report [1]", 1}, event{"sleep 250ms", 3}, event{"report []", 1})
		}
	})
}

func TestAWaitUnderACPULimitSpinsAndSleepsSooner(t *testing.T) {
	traced(t, ownCore, func(t *testing.T, w *Waiter, tr *trace) {
		w.quota = 1
		if spun := poll(t.Context(), w, spins+oversubscribedYields+1); spun != spins {
			t.Errorf("it spun %d times", spun)
		}
		tr.want(t, event{"yield", oversubscribedYields}, event{"sleep 50ms", 1})
	})
}

func TestAWaitOnASocketSpinsLess(t *testing.T) {
	traced(t, ownCore, func(t *testing.T, w *Waiter, tr *trace) {
		tr.socket = true
		if spun := poll(t.Context(), w, socketSpins+yields+1); spun != socketSpins {
			t.Errorf("it spun %d times", spun)
		}
		tr.want(t, event{"yield", yields}, event{"sleep 50ms", 1})
	})
}

func TestSleepsStayShortNearADeadline(t *testing.T) {
	traced(t, ownCore, func(t *testing.T, w *Waiter, tr *trace) {
		const short = int(Long / shortSleep)
		ctx, cancel := context.WithTimeout(t.Context(), Long+longSleep)
		defer cancel()
		poll(ctx, w, spins+yields+short+2)
		tr.want(t, event{"yield", yields}, event{"sleep 50ms", short}, event{"report [1]", 1}, event{"sleep 50ms", 2})
	})
}

func TestAnOversubscribedWaitMovesAndNeverSpins(t *testing.T) {
	traced(t, sharedCore, func(t *testing.T, w *Waiter, tr *trace) {
		if spun := poll(t.Context(), w, oversubscribedYields+1); spun != 0 {
			t.Errorf("it spun %d times", spun)
		}
		tr.want(t, event{"move", 1}, event{"yield", oversubscribedYields}, event{"sleep 50ms", 1})
	})
}

func TestASlowYieldMakesWaitsSleepForAWhile(t *testing.T) {
	traced(t, ownCore, func(t *testing.T, w *Waiter, tr *trace) {
		tr.yieldTime = 3 * time.Millisecond
		poll(t.Context(), w, spins+2)
		time.Sleep(wakeUp)
		poll(t.Context(), w, 1)
		tr.want(t, event{"yield", 1}, event{"sleep 50ms", 1})

		w.Progress()
		w.EndCall()
		tr.yieldTime = 0
		poll(t.Context(), w, spins+5)
		tr.want(t, event{"yield", 5})
	})
}

func TestTasksInOneProcessKeepTheirCore(t *testing.T) {
	traced(t, sharedCore, func(t *testing.T, w *Waiter, tr *trace) {
		tr.shared = true
		poll(t.Context(), w, oversubscribedYields+1)
		tr.want(t, event{"sleep 50ms", 1})
	})
}

func TestAfterASlowYieldAWaitOutlastsAPeersWakeUp(t *testing.T) {
	traced(t, ownCore, func(t *testing.T, w *Waiter, tr *trace) {
		tr.yieldTime = 3 * time.Millisecond
		poll(t.Context(), w, spins+1)
		w.Progress()
		poll(t.Context(), w, spins+10*yields)
		tr.want(t, event{"yield", 1})

		time.Sleep(wakeUp)
		poll(t.Context(), w, 1)
		tr.want(t, event{"sleep 50ms", 1})
	})
}

func TestMembersThatTakeTurnsOnOneCoreMoveApart(t *testing.T) {
	traced(t, ownCore, func(t *testing.T, w *Waiter, tr *trace) {
		tr.yieldTime = 3 * emptyYield
		for range turnsBeforeMove + 2 {
			poll(t.Context(), w, spins+1)
			w.Progress()
		}
		tr.want(t, event{"yield", turnsBeforeMove}, event{"move", 1}, event{"yield", 2})
	})
}

func TestInLockstepAWaitSpinsOnlyForAnotherCore(t *testing.T) {
	for partner, want := range map[int]int{1: 0, 2: pairedSpins, NoRank: pairedSpins} {
		traced(t, Place{Members: 4, Cores: 2, Partner: partner}, func(t *testing.T, w *Waiter, _ *trace) {
			w.Lockstep = true
			if spun := poll(t.Context(), w, pairedSpins+1); spun != want {
				t.Errorf("with the partner %d, it spun %d times for rank 1", partner, spun)
			}
		})
	}
}
