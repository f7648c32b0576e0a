package launch

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/copse/copse/internal/job"
)

// A fault is one thing that chaos does to a task.
type fault int

const (
	kill fault = iota
	injectError
	shortFreeze
	longFreeze
)

// faultsNamed maps the names that users give to the faults that they stand for.
var faultsNamed = map[string][]fault{"kill": {kill}, "error": {injectError}, "freeze": {shortFreeze, longFreeze}}

// faultTexts has the log's words for each fault: when it is injected, and in the summary.
var faultTexts = [...]struct{ action, tally string }{
	kill:        {"killing a task and starting it again", "kills"},
	injectError: {"failing a task's step with an error", "errors"},
	shortFreeze: {"freezing a task for a moment", "short_freezes"},
	longFreeze:  {"freezing a task until it is expelled", "long_freezes"},
}

// idleWarning is how long chaos may find no target before that is logged.
const idleWarning = 5 * time.Second

// CheckFaults returns an error unless the names are fit for Config.ChaosFaults.
func CheckFaults(names []string) error {
	for _, name := range names {
		if faultsNamed[name] == nil {
			return fmt.Errorf("has %q, and the faults are kill, error and freeze", name)
		}
		if name == "freeze" && freezeSignal == nil {
			return fmt.Errorf("has %q, which needs SIGSTOP", name)
		}
	}
	return nil
}

// chaos holds the faults that a job is to get, and those that it has had.
type chaos struct {
	faults []fault
	// next is the rest of one random pass through the faults, so that even a short job sees each.
	next     []fault
	injected map[fault]int
	// idleReason is why the last fault that was due was not injected, and idleSince when that began.
	idleReason, warned string
	idleSince          time.Time
}

func newChaos(names []string) *chaos {
	c := &chaos{injected: map[fault]int{}}
	if len(names) == 0 {
		names = []string{"kill"}
	}
	for _, name := range names {
		c.faults = append(c.faults, faultsNamed[name]...)
	}
	return c
}

func shuffled[T any](items []T) []T {
	items = slices.Clone(items)
	rand.Shuffle(len(items), func(a, b int) { items[a], items[b] = items[b], items[a] })
	return items
}

// injectFault brings about the next fault, if there is a task that can take it.
func (l *launcher) injectFault() {
	if l.policy.standing.Over || l.policy.stopping {
		return
	}
	c, now := l.chaos, time.Now()
	if len(c.next) == 0 {
		c.next = shuffled(c.faults)
	}
	lists := l.Driver.Lists(false)
	if len(lists.GetChaosTargets()) > 0 {
		lists = l.Driver.Lists(true) // an old list may name a group's last holder
	}
	if lists == nil {
		l.noteIdle("the driver is out of reach", now)
		return
	}
	targets := slices.DeleteFunc(shuffled(lists.ChaosTargets), func(id string) bool { return l.running[id] == nil || l.inputReplayErr(id) != nil })
	f := c.next[0]
	id, ok := l.policy.pickVictim(f, targets, now)
	if !ok {
		l.noteIdle(cmp.Or(lists.NoChaosTarget, "the job can spare none of the tasks that this command would restart"), now)
		return
	}
	c.next, c.idleReason = c.next[1:], ""
	c.injected[f]++
	l.Log.Warn().Str("task", id).Msg("chaos: " + faultTexts[f].action)
	switch f {
	case kill:
		l.running[id].killedByChaos.Store(true)
		l.kill(id, "chaos")
	case injectError:
		l.Driver.Report(job.LauncherEvent{Kind: job.InjectError, Process: l.records[id]})
	case shortFreeze, longFreeze:
		l.signalTask(id, freezeSignal)
	}
}

func (l *launcher) noteIdle(reason string, now time.Time) {
	c := l.chaos
	if l.policy.victim != nil && !l.policy.victim.injected { // the last fault is still at work
		return
	}
	if c.idleReason == "" {
		c.idleSince = now
	}
	c.idleReason = reason
	if now.Sub(c.idleSince)+l.Chaos >= idleWarning && c.warned != reason {
		c.warned = reason
		l.Log.Warn().Msg("chaos is idle: " + reason)
	}
}

// reportChaos logs what chaos has done, and if that is nothing, why.
func (l *launcher) reportChaos() {
	c := l.chaos
	if len(c.injected) == 0 {
		early := fmt.Sprintf("the job ended before the first fault, which was due after %v", l.Chaos)
		l.Log.Warn().Msg("chaos did nothing: " + cmp.Or(c.idleReason, early))
		return
	}
	var tally []string
	for _, f := range slices.Compact(slices.Sorted(slices.Values(c.faults))) {
		tally = append(tally, fmt.Sprintf("%s=%d", faultTexts[f].tally, c.injected[f]))
	}
	l.Log.Info().Msg("chaos has ended: " + strings.Join(tally, " "))
	if c.injected[injectError] > 0 && !l.policy.errorEndedTask {
		l.Log.Warn().Msg("no task failed from an injected error: the program runs no Step or Round, or goes on after errors")
	}
}
