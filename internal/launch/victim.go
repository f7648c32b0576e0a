package launch

import (
	"slices"
	"time"
)

const (
	// shortFreezeTime is well within the time after which a silent task is expelled.
	shortFreezeTime = 500 * time.Millisecond
	// longFreezeTime ends a freeze for which the driver has not expelled the task.
	longFreezeTime = 20 * time.Second
	// wakeTime is for a task that wakes from a freeze to find that it was expelled.
	wakeTime = 5 * time.Second
	// errorTime is for an injected error to end its task.
	errorTime = 2 * time.Second
)

// chaosState is the part of a policy that follows the task which chaos has given a fault.
// There is one at a time, because the driver counts it as a holder until it has ended.
type chaosState struct {
	victim *slot
	// thawAt is set while the victim is frozen.
	thawAt time.Time
	// nextFaultAt is set while the victim has survived an injected error. That error may yet
	// end it, so it stays the only task that can get a fault.
	nextFaultAt    time.Time
	errorEndedTask bool
}

// pickVictim returns the first candidate that can take the fault. None can while a task
// retires, which the driver counts as a holder too.
func (p *policy) pickVictim(f fault, candidates []string, now time.Time) (id string, ok bool) {
	busy := p.victim != nil && !reached(p.nextFaultAt, now)
	if busy || p.reportedNoMore || slices.ContainsFunc(p.slots, func(s *slot) bool { return s.retiring }) {
		return "", false
	}
	for _, id := range candidates {
		s := p.slot(id)
		if s == nil || s.phase != running || p.victim != nil && s != p.victim {
			continue
		}
		p.victim, p.nextFaultAt = s, time.Time{}
		switch f {
		case injectError:
			s.injected, p.nextFaultAt = true, now.Add(errorTime)
		case shortFreeze:
			p.thawAt = now.Add(shortFreezeTime)
		case longFreeze:
			p.thawAt = now.Add(longFreezeTime)
		}
		return id, true
	}
	return "", false
}

// thaw returns the id of the frozen task if it is to run again. That is early if the
// task has to stop or to finish, since no restart would then take its place.
func (p *policy) thaw(now time.Time) string {
	s := p.victim
	if p.thawAt.IsZero() {
		return ""
	}
	ending := p.stopping || p.standing.Over || s.retiring || p.count(succeeded) > 0
	if !ending && now.Before(p.thawAt) {
		return ""
	}
	p.thawAt, s.freeRestartUntil = time.Time{}, now.Add(wakeTime)
	if s.injected {
		p.nextFaultAt = now
	} else {
		p.victim = nil
	}
	return s.id
}

// restartsFree reports whether a task's failure now would be the doing of chaos.
func (p *policy) restartsFree(s *slot, now time.Time) bool {
	return s == p.victim || s.rerunning || now.Before(s.freeRestartUntil)
}

// releaseVictim follows the exit of any task.
func (p *policy) releaseVictim(s *slot, err error) {
	if s == p.victim {
		byError := err != nil && !p.nextFaultAt.IsZero()
		p.chaosState = chaosState{errorEndedTask: p.errorEndedTask || byError}
	}
	s.injected, s.freeRestartUntil = false, time.Time{}
}
