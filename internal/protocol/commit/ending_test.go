package commit

import (
	"testing"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

func TestJobsEndIsQuiet(t *testing.T) {
	s := running(t, sized(1, 2, 2), shared, "a", "b", "spare")
	s.leave(topology.Finished, "b")
	s.wantVersion("a", "1: *a b")
	s.leave(topology.Finished, "a")
	s.wantOut("spare", "FINISHED: its last leader, a, is done")
	s.wantCause(s.coordinator.Shortfall(), "none")
}

func TestJobFailsUnlessItsLeaderFinishes(t *testing.T) {
	s := trio(t)
	s.leave(topology.Finished, "b", "c")
	s.kill("a")
	s.wantCause(s.coordinator.Shortfall(), "UNSPECIFIED: its last leader, a, did not finish: a died")
}

func TestJobFailsUnlessTheMinimumFinishes(t *testing.T) {
	s := running(t, sized(2, 2, 2), shared, "a", "b")
	s.leave(topology.Finished, "a")
	s.kill("b")
	s.wantCause(s.coordinator.Shortfall(), "TOO_FEW_TASKS: 2 members had to finish and 1 did: b died")
}

func TestTaskThatLeftFinishesOnlyWithItsProgram(t *testing.T) {
	s := running(t, sized(1, 1, 1), shared, "a")
	s.leave(topology.Left, "a")
	s.wantCause(s.coordinator.Shortfall(), "TOO_FEW_TASKS: 1 members had to finish and 0 did: a left")
	s.coordinator.Remove(s.task("a").peer.Incarnation, wire.NewDeparture("a", topology.Finished, ""))
	s.wantCause(s.coordinator.Shortfall(), "none")
}

func TestLastHolderDiesWhileANewcomerReceivesTheState(t *testing.T) {
	s := running(t, sized(1, 1, 2), shared, "a")
	s.join("b")
	s.abort("a")
	s.update()
	s.kill("a")
	s.update()
	s.join("late")
	for _, id := range []string{"b", "late"} {
		s.wantOut(id, "STATE_LOST: no member is left that held it: a died")
	}
}

func TestCheckpointStandsInForTheLastHolder(t *testing.T) {
	for name, test := range map[string]struct {
		before func(*harness)
		want   wire.Origin
	}{
		"which need not exist before step 0": {func(*harness) {}, wire.Origin_ORIGIN_START},
		"which must exist after step 0":      {(*harness).step, wire.Origin_ORIGIN_CHECKPOINT},
		"which a restarted driver knows": {func(s *harness) {
			s.step()
			s.disconnect("a")
			s.restart()
		}, wire.Origin_ORIGIN_CHECKPOINT},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHarness(t, sized(1, 1, 1), checkpointed)
			s.join("a")
			test.before(s)
			s.kill("a")
			s.join("b")
			s.wantVersion("b", "2: *b")
			if got := s.task("b").Version().Origin; got != test.want {
				t.Fatalf("the origin is %v, want %v", got, test.want)
			}
		})
	}
}

func TestLeaderThatFinishesFirstIsDetainedToRetireTheCheckpoint(t *testing.T) {
	s := running(t, sized(2, 2, 2), checkpointed, "a", "b")
	c, leader := s.coordinator, s.task("a").peer.Incarnation
	s.leave(topology.Finished, "a")
	if !c.Detains(leader) || c.Retired(false) {
		t.Fatal("the checkpoint's fate is settled while b may yet fail")
	}
	s.leave(topology.Finished, "b")
	if c.Detains(leader) || !c.Retired(false) {
		t.Fatal("the checkpoint is not retired")
	}
}

func TestTooFewTasksAfterThePatience(t *testing.T) {
	s := running(t, sized(2, 2, 2), shared, "a", "b")
	s.kill("b")
	s.pass(patience) // which does not run until someone asks
	s.update()
	s.pass(patience - TickInterval)
	s.wantOut("a", "none")
	s.pass(TickInterval)
	s.wantOut("a", "TOO_FEW_TASKS: it needs 2 and has 1: b died")
}

func TestNoMoreTasksEndsTheWaitUnlessOneIsOnItsWay(t *testing.T) {
	s := running(t, sized(2, 2, 2), shared, "a", "b")
	s.kill("b")
	s.update()
	s.expect(Outlook{Closed: true, Coming: []string{"b"}})
	s.wantOut("a", "none")
	s.expect(Outlook{Closed: true})
	s.wantOut("a", "TOO_FEW_TASKS: it needs 2 and has 1: b died")
}

func TestDeclaredRootThatNeverReturns(t *testing.T) {
	s := running(t, rootedAt("b"), shared, "a", "b")
	s.kill("b")
	s.update()
	s.expect(Outlook{Closed: true, Coming: []string{"other"}})
	s.wantOut("a", "TOO_FEW_TASKS: it needs b, declared as a root or leader: b died")
	if also := s.task("a").Out().Also; also != wire.Kind_KIND_ROOT_LOST {
		t.Fatalf("the cause is also %v, want a lost root", also)
	}
}

func TestGroupThatOnlyLackedTasksReopens(t *testing.T) {
	s := newHarness(t, sized(2, 2, 2), shared)
	s.join("a")
	s.pass(patience)
	s.wantOut("a", "TOO_FEW_TASKS: it needs 2 and has 1")
	s.join("a", "b")
	s.wantVersion("a", "1: *a b")
}

func TestNamedRootMustFinish(t *testing.T) {
	s := running(t, sized(2, 3, 3), shared, "a", "b", "c")
	s.task("a").NoteRoot("c")
	s.leave(topology.Finished, "a", "b")
	s.kill("c")
	s.wantCause(s.coordinator.Failure(), "UNSPECIFIED: c, the root of an operator, did not finish: c died")
}
