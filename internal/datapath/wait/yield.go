package wait

import (
	"runtime"
	"time"
)

const (
	// rebalanceEvery is how often a member that shares cores checks that it is on the one for its place.
	rebalanceEvery = 5 * time.Millisecond
	// A yield takes less than emptyYield if nothing else runs, and a sleeper less than wakeUp to wake.
	emptyYield, wakeUp = time.Microsecond, 50 * time.Microsecond
	// turnsBeforeMove is more than Go's own threads take in quick succession.
	turnsBeforeMove = 4
)

// yield lets others run, unless that has lately cost too much. It reports false if the wait should sleep.
func (w *Waiter) yield() (stillAwake bool) {
	switch {
	case w.links.SharesProcess():
		runtime.Gosched() // giving up the core would hold up the other tasks too
		return true
	case w.Place.oversubscribed():
		return w.yieldToMembers()
	}
	before := Now()
	if before < w.backoff.until {
		return w.outlastsWakeUp(before)
	}
	w.system.yield()
	switch after := Now(); {
	case after-before > shortSlice:
		w.backoff.extend(before, after)
	case after-before > emptyYield:
		w.noteSharedCore(after)
	}
	return true
}

// outlastsWakeUp has a wait that may not yield poll for as long as a sleeping peer takes to wake.
// Otherwise two members that have once slept would go on waking each other in every call.
func (w *Waiter) outlastsWakeUp(now time.Duration) bool {
	if w.pollsUntil == 0 {
		w.pollsUntil = now + wakeUp
	}
	w.polls-- // it is not a yield
	if now < w.pollsUntil {
		return true
	}
	w.polls = w.spins + yields
	w.noteSharedCore(now)
	return false
}

// noteSharedCore follows a sign that the awaited member is on this core, although there
// is one for each. Linux can leave two threads that take turns like that for seconds.
func (w *Waiter) noteSharedCore(now time.Duration) {
	if now-w.lastShared > shortSlice {
		w.sharedTurns = 0
	}
	w.sharedTurns, w.lastShared = w.sharedTurns+1, now
	if w.sharedTurns >= turnsBeforeMove && now-w.rebalanced > rebalanceEvery {
		w.sharedTurns, w.rebalanced = 0, now
		w.system.moveToCore(w.Place)
	}
}

// yieldToMembers is yield where members outnumber cores.
func (w *Waiter) yieldToMembers() (stillAwake bool) {
	roughly := w.roughNow()
	if roughly < w.backoff.until {
		return false
	}
	if roughly-w.rebalanced > rebalanceEvery {
		// A call is as slow as the fullest core, and Linux can leave three tasks that
		// yield on one core, and one on the next, for seconds.
		w.rebalanced = Now()
		w.system.moveToCore(w.Place)
	}
	limit := yieldLimit(w.Place, w.largest)
	if w.last < limit { // such calls are mostly yields, so timing each would slow them
		w.system.yield()
		return true
	}
	before := Now()
	w.system.yield()
	if after := Now(); after-before > limit {
		w.backoff.extend(before, after)
	}
	return true
}
