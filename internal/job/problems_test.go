package job

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/copse/copse/internal/protocol/wire"
)

func (r *harness) wantProblems(t *testing.T, when string, sentences ...string) {
	t.Helper()
	var got []string
	for _, p := range r.Status(true).Problems {
		got = append(got, fmt.Sprint(p.Kind, p.Tasks, " ", p.Text))
	}
	want(t, when, got, sentences...)
}

func TestStalledTaskIsToldFromAFrozenOne(t *testing.T) {
	r := newHarness(t, 2)
	r.form("x")
	r.passWithReports(time.Minute, "abc")
	r.wantProblems(t, "at first")
	r.sendStatus('a', "x", waitingFor("b"))
	r.sendStatus('b', "x", waitingFor("c"))
	r.passWithReports(41*time.Second, "abc")
	r.wantProblems(t, "while it reports", "stall[c] 2 tasks have waited 42 s in barrier, step 7, for c on host h, which is alive and has not called it")
	r.passWithReports(3*time.Second, "ab")
	r.wantProblems(t, "when it does not",
		"silent[c] 2 tasks have waited 45 s in barrier, step 7, for c on host h, which is frozen or cut off: it has not been heard for 3 s")
}

func TestAllWhoAreBehindAreNamed(t *testing.T) {
	r := newHarness(t, 2)
	r.form("x")
	r.sendStatus('a', "x", waitingFor("b"))
	r.passWithReports(3*time.Second, "abc")
	at := func(id rune, calls uint64) {
		position := &wire.Position{Seat: uint64(id), Version: 1, Step: 7, Calls: calls, Waiting: id == 'a'}
		r.hearProgress(r.runs[uint64(id)], &wire.Progress{Positions: []*wire.Position{position}})
	}
	at('a', 1)
	at('c', 1)
	r.wantProblems(t, "when c has done its part", "stall[b] a has waited 4 s in barrier, step 7, for b on host h, which is alive and has not called it")
	at('c', 0)
	r.wantProblems(t, "when it has not", "stall[b c] a has waited 4 s in barrier, step 7, for b on host h, c on host h, which are alive and have not called it")
}

func reporting(call string, wantsNext bool) *wire.Status {
	trace := &wire.Trace{Step: 1, Calls: []*wire.Call{{Kind: call}}}
	return &wire.Status{Version: 1, Entered: true, WantsNext: wantsNext, Report: &wire.Report{Commit: &wire.Commit{Steps: 1}, Trace: trace}}
}

func TestMismatchNamesBothTasks(t *testing.T) {
	r := newHarness(t, 2)
	r.form("x")
	r.sendStatus('a', "x", reporting("barrier", true))
	r.sendStatus('b', "x", reporting("barrier", false))
	r.sendStatus('c', "x", reporting("gather", false))
	r.passWithReports(5*time.Second, "abc")
	r.wantProblems(t, "after the cut", "mismatch[a c] calls do not match: in step 1, a is at barrier where c is at gather")
}

func TestGroupBelowItsMinimumNamesWhomItLost(t *testing.T) {
	r := newHarness(t, 3)
	r.form("x")
	r.die("b", errors.New("signal: killed"))
	r.sendStatus('a', "x", reporting("barrier", true))
	r.sendStatus('c', "x", reporting("barrier", true))
	r.passWithReports(5*time.Second, "ac")
	r.wantProblems(t, "while it waits",
		"too few[b] 2 tasks have waited 5 s in UpdateTopology for more tasks: the group has 2, below its minimum of 3: b died (signal: killed)")
}

func TestStallLimitTakesOnlyTheTaskAtFault(t *testing.T) {
	r := newHarness(t, 1)
	r.rules.Common.StallLimitMs = 10_000
	r.form("x")
	r.sendStatus('a', "x", waitingFor("b"))
	r.sendStatus('b', "x", waitingFor("c"))
	r.pass(time.Minute)
	want(t, "when the driver is cut off", r.Standing().Silent)

	r.passWithReports(9*time.Second, "abc")
	r.sendStatus('b', "x", &wire.Status{Version: 1, Entered: true})
	r.passWithReports(9*time.Second, "abc")
	want(t, "when the blame has moved", r.Standing().Silent)
	r.passWithReports(2*time.Second, "abc")
	want(t, "when it has stayed", r.Standing().Silent, "b")
}

func TestKilledTaskIsCreditedWithTheStepsThatHadItsVote(t *testing.T) {
	r := newHarness(t, 1)
	r.form("x")
	r.die("b", errors.New("signal: killed"))
	for _, id := range "ac" {
		r.sendStatus(id, "x", &wire.Status{Version: 1, Entered: true, Report: &wire.Report{Commit: &wire.Commit{Steps: 9, LastWork: 7}}})
	}
	var got []string
	for _, change := range r.changes {
		for _, c := range change.Usage.GetContributions() {
			got = append(got, fmt.Sprintf("%c in step %d of version %d", change.Number, c.Step, c.Version))
		}
	}
	want(t, "the contributions", got, "b in step 7 of version 1")
}

func TestTaskThatFailedOutsideTheGroupIsNamed(t *testing.T) {
	r := newHarness(t, 1)
	r.form("x")
	r.die("late", errors.New("exit status 64"))
	r.wantProblems(t, "after its exit", "lost[late] late died (exit status 64)")
}
