//go:build unix

package e2e

import (
	"flag"
	"syscall"
	"testing"
	"time"

	"github.com/copse/copse/groupcomm"
)

// The default is the time within which a frozen task is out.
var compute = flag.Duration("compute", 8*time.Second, "how long tasks compute flat out")

func TestComputingFlatOutIsNoSilence(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 3, Min: 1})
	j.start("a")
	j.startWith("b", script{Compute: *compute})
	j.startWith("c", script{Compute: *compute}, "GOMAXPROCS=1")
	time.Sleep(*compute) // which may be longer than the patience
	j.finish("a", "b", "c")
	j.wantMembers("a b c")
}

func TestFrozenTaskIsExpelledAndReplaced(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 3, Min: 2})
	j.start("a", "b", "c")
	j.settle("a", "b", "c")
	frozen := j.tasks["a"]
	frozen.signal(syscall.SIGSTOP)
	j.settle("b", "c")
	j.start("a")
	j.settle("a", "b", "c")

	frozen.signal(syscall.SIGCONT)
	frozen.wantError(groupcomm.ErrExpelled, "a was expelled")
	j.tasks["a"].order(advance)
	j.finish("a", "b", "c")
	j.wantMembers("a b c", "b c", "a b c")
}

func TestKillsInCallRecoveryAndEntry(t *testing.T) {
	t.Parallel()
	for _, link := range links {
		t.Run(link, func(t *testing.T) {
			j := startJob(t, driverPart{Tasks: 5, Min: 2})
			j.link, j.script = link, script{LargeEvery: 2, Ballast: 4 << 20}
			j.start("a", "b", "c", "d", "e")
			j.settle("a", "b", "c", "d", "e")

			j.tasks["a"].order(dieSendingState)
			j.tasks["c"].order(dieInLargeCall)
			j.tasks["c"].wantExit(-1)
			j.tasks["a"].wantExit(-1)
			if leader := j.settle("b", "d", "e").Leader; leader != "b" {
				t.Errorf("the leader is %s, want b", leader)
			}
			j.script.Order = dieAdoptingState
			j.startWith("f", j.script).wantExit(-1)
			j.finish("b", "d", "e")

			j.wantMembers("a b c d e", "b d e", "b d e")
			wantMentions(t, j.agreedLog()[0].Outcome, "c died")
			if b, e := len(j.tasks["b"].told(closed)), len(j.tasks["e"].told(closed)); b != 3 || e != 3 {
				t.Errorf("b logged %d versions and e %d, want all 3", b, e)
			}
		})
	}
}

func TestTasksLeaveWhenTheirBatchesAreDone(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 3, Min: 1})
	j.startWith("a", script{Batches: 3})
	j.startWith("b", script{Batches: 5})
	last := j.startWith("c", script{Batches: 8})
	j.wantSuccess("a", "b", "c")

	j.wantMembers("a b c", "b c")
	for i, want := range []entry{{Round: 3, Outcome: "a finished"}, {Round: 5, Outcome: "b finished"}} {
		got := j.agreedLog()[i]
		if wantMentions(t, got.Outcome, want.Outcome); got.Round != want.Round {
			t.Errorf("%s made %d rounds, want %d", got.Members, got.Round, want.Round)
		}
	}
	if e := last.awaitAny(committed); e.Members != "c" || e.Round != 6 {
		t.Errorf("c's last version began with %+v, want c alone in round 6", e.entry)
	}
}

func TestSIGTERMIsALeave(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 3, Min: 2})
	j.start("a", "b", "c")
	j.settle("a", "b", "c")
	j.tasks["a"].signal(syscall.SIGTERM)
	j.tasks["a"].wantExit(128 + int(syscall.SIGTERM))
	j.finish("b", "c")
	j.wantMembers("a b c", "b c")
	wantMentions(t, j.agreedLog()[0].Outcome, "a was interrupted (signal: terminated)")
}

func TestAnIDRejoinsAfterEveryRestart(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 3}) // so the others wait for it
	j.start("a", "b", "c")
	for range 5 {
		j.settle("a", "b", "c")
		j.tasks["a"].kill()
		j.start("a")
	}
	j.finish("a", "b", "c")
	j.wantMembers("a b c", "a b c", "a b c", "a b c", "a b c", "a b c")
}

func TestKillInAFixedGroupIsOneErrorForAll(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 4})
	j.start("a", "b", "c", "d")
	j.settle("a", "b", "c", "d")
	j.driver.order(noMoreTasks)
	j.tasks["c"].kill()

	first := j.tasks["a"].wantError(groupcomm.ErrTooFewTasks, "c died")
	for _, id := range []string{"b", "d"} {
		if other := j.tasks[id].wantError(groupcomm.ErrTooFewTasks); other != first {
			t.Errorf("a has %q, and %s has %q", first, id, other)
		}
	}
	j.driver.wantError(groupcomm.ErrTooFewTasks, "c died")
}

func TestStateIsLostWithItsLastHolder(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 1})
	j.start("a")
	j.settle("a")
	spare := j.startWith("b", script{})
	spare.awaitAny(connected)
	j.tasks["a"].kill()
	spare.wantError(groupcomm.ErrStateLost, "a died")
	j.driver.wantError(nil, "a died")
}
