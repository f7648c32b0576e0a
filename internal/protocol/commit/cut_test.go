package commit

import (
	"testing"
	"time"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

func trio(t *testing.T) *harness { return running(t, sized(1, 3, 3), shared, "a", "b", "c") }

func TestOneSurvivorsCommitBindsTheOthers(t *testing.T) {
	s := trio(t)
	s.vote()
	s.task("a").Commit([]byte("sum"), 0)
	s.kill("c")
	s.wantStep("b", "committed sum")
	s.wantStep("b", "TOPOLOGY_CHANGED: c died")
	s.wantStep("a", "TOPOLOGY_CHANGED: c died")
}

func TestLeaversCommitBindsTheOthers(t *testing.T) {
	s := trio(t)
	s.vote()
	s.task("c").Commit([]byte("sum"), 0)
	s.leave(topology.Left, "c")
	s.wantStep("a", "committed sum")
	s.wantStep("a", "TOPOLOGY_CHANGED: c left")
}

func TestWaveThatEndsAfterTheReportCommitsNothing(t *testing.T) {
	s := trio(t)
	s.vote()
	s.kill("c")
	if s.task("a").Commit(nil, 0) {
		t.Fatal("a committed after it had reported")
	}
	s.wantStep("a", "TOPOLOGY_CHANGED: c died")
}

func TestDecisionKeepsTheNotice(t *testing.T) {
	s := running(t, sized(1, 2, 3), shared, "a", "b")
	s.join("c")
	s.task("a").Commit(nil, s.vote())
	s.abort("a")
	s.settle()
	s.wantStep("b", "committed")
	if !s.task("b").Pending() {
		t.Fatal("b does not know that c waits, and a does")
	}
}

func TestMemberThatNeverVotedCannotHonourTheDecision(t *testing.T) {
	s := trio(t)
	s.task("a").Commit(nil, 0)
	s.kill("c")
	s.wantOut("b", "EXPELLED: b was expelled (it cannot honour a step that the others committed)")
}

func TestAbortIsNotHiddenByADeath(t *testing.T) {
	s := trio(t)
	s.abort("b")
	s.kill("c")
	s.resolveAndAskNext(s.task("b"))
	s.wantStep("a", "ABORTED: b gave up")
}

func TestAbortThatLosesTheRaceWithItsCommit(t *testing.T) {
	s := trio(t)
	s.vote()
	s.task("a").Commit(nil, 0)
	s.abort("b")
	s.settle()
	s.wantStep("b", "committed")
	s.wantStep("b", "TOPOLOGY_CHANGED: an abort came too late for its step: b gave up")
}

func TestDeathIsNotBlamedOnItsLinks(t *testing.T) {
	s := trio(t)
	s.task("c").offline = true
	s.blame("a", "c")
	s.settle()
	s.wantStep("a", "in doubt")
	s.kill("c")
	s.wantStep("a", "TOPOLOGY_CHANGED: c died")
}

func TestLinkThatBreaksTwiceCostsTheEndThatDoesNotLead(t *testing.T) {
	s := trio(t)
	s.blame("b", "a")
	s.update()
	s.wantVersion("a", "2: *a b c")
	s.blame("a", "b")
	s.update()
	s.wantVersion("a", "3: *a c")
	s.wantOut("b", "EXPELLED: b was expelled (again, a lost b)")
}

func TestHostsThatCannotTalkGetNoSecondChance(t *testing.T) {
	s := running(t, sized(1, 9, 9), shared, "a", "b", "c", "d", "e", "f", "g", "y", "z") // the last two on another host
	for _, far := range []string{"y", "y", "z"} {
		s.blame("a", far)
		s.update()
	}
	s.wantVersion("a", "4: *a b c d e f g")
}

func TestOldBreakIsForgotten(t *testing.T) {
	s := trio(t)
	s.blame("b", "a")
	s.update()
	s.pass(breakMemory + TickInterval)
	s.blame("b", "a")
	s.update()
	s.wantVersion("a", "3: *a b c")
}

func TestEchoOfALateAbortIsNoBrokenLink(t *testing.T) {
	s := trio(t)
	for range 2 {
		s.vote()
		s.task("c").Commit(nil, 0)
		s.abort("a")
		s.blame("c", "b") // b has heard of the cut, and closed its links
		s.update()
	}
	s.wantVersion("a", "3: *a b c")
}

func TestMemberThatDoesNotReportIsExpelledAfterTheGrace(t *testing.T) {
	s := trio(t)
	s.task("b").deaf = true
	s.kill("c")
	s.pass(Grace - TickInterval)
	s.wantStep("a", "in doubt")
	s.pass(TickInterval)
	s.wantStep("a", "TOPOLOGY_CHANGED: c died, b was expelled (it did not answer the driver for 10s)")
}

func TestMemberThatLosesItsStreamAfterReportingIsNotAwaitedForever(t *testing.T) {
	s := trio(t)
	s.kill("c")
	s.disconnect("b")
	s.update()
	s.pass(Grace)
	s.wantVersion("a", "2: *a")
}

func TestSlowMemberIsAwaited(t *testing.T) {
	s := trio(t)
	s.kill("c")
	s.wantStep("a", "TOPOLOGY_CHANGED: c died")
	s.task("a").WantNext()
	s.settle()
	s.pass(2 * Grace)
	s.wantStall("[a] for 20s in UpdateTopology for [b]")
	s.update()
	s.wantVersion("a", "2: *a b")
}

func TestDriverThatIsCutOffExpelsNobody(t *testing.T) {
	s := trio(t)
	s.task("b").deaf = true
	s.kill("c")
	s.disconnect("a")
	s.disconnect("b")
	s.pass(2 * Grace)
	if members := s.coordinator.Seats(); len(members) != 2 {
		t.Fatalf("the members are %v, want a and b", members)
	}
}

func TestKeptValueIsStoredUntilEverySurvivorHasIt(t *testing.T) {
	s := running(t, sized(3, 3, 3), shared, "a", "b", "c") // no next version can replace it
	s.vote()
	s.task("a").Commit([]byte("sum"), 0)
	s.kill("c")
	s.wantStep("a", "TOPOLOGY_CHANGED: c died")
	s.task("a").WantNext()
	s.settle()
	if value := s.stored().Decision.Commit.Value; string(value) != "sum" {
		t.Fatalf("the stored value is %q while b has yet to take it", value)
	}
	s.update()
	if value := s.stored().Decision.Commit.Value; value != nil {
		t.Fatalf("the stored value is still %q", value)
	}
}

func TestLinksAreKeptOnlyIfNobodyCanStillBeInTheStep(t *testing.T) {
	wantKept := func(s *harness, want bool) {
		t.Helper()
		if a := s.task("a"); !a.HasDecision() || a.KeepsLinks() != want {
			t.Errorf("a has heard %v, and should keep its links: %v", a.heard, want)
		}
	}
	s := trio(t)
	s.kill("c")
	wantKept(s, true)

	s = trio(t)
	s.drive(func() {
		s.coordinator.Remove(s.task("c").peer.Incarnation, wire.NewDeparture("c", topology.Expelled, ""))
	})
	s.settle()
	wantKept(s, false)
	s.restart()
	wantKept(s, false)

	s = trio(t)
	s.task("c").deaf = true
	s.task("a").Expire(wire.NewCause(wire.Kind_KIND_ABORTED, []string{"a"}, "a gave up"))
	s.pass(time.Second)
	wantKept(s, false)
}
