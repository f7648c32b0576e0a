package commit

import (
	"testing"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// finishing returns a group in which all have finished but the leader, a. b is its standby.
func finishing(t *testing.T, restarts int, how topology.Reason) *harness {
	s := newHarness(t, sized(2, 3, 3), shared)
	s.expect(Outlook{RestartsLeft: map[string]int{"a": restarts}})
	s.join("a", "b", "c")
	s.step()
	s.leave(how, "c")
	b := s.task("b")
	s.tasks = append(s.tasks, &testTask{Member: NewMember("group", "b", 102, &wire.Entry{State: "model", Standby: true}), peer: b.peer})
	if how == topology.Left {
		b.Leave(how, "")
	}
	s.settle()
	b.Leave(how, "")
	s.settle()
	return s
}

func (s *harness) wantHeld(want bool) {
	s.Helper()
	if held, waits := s.coordinator.Detains(s.task("c").peer.Incarnation), s.task("b").Out() == nil; held != want || waits != want {
		s.Fatalf("c is held: %v, and the standby waits: %v; want %v", held, waits, want)
	}
}

func TestFinishedTasksStayOnlyWhileARerunIsPossible(t *testing.T) {
	finishing(t, 0, topology.Finished).wantHeld(false)

	s := finishing(t, 1, topology.Finished)
	s.wantHeld(true)
	s.leave(topology.Finished, "a")
	s.wantHeld(false)

	s = finishing(t, 1, topology.Finished)
	s.update() // the leader goes on
	s.wantHeld(false)
}

func TestRerunStartsFromTheStandby(t *testing.T) {
	for _, how := range []topology.Reason{topology.Finished, topology.Left} {
		s := finishing(t, 1, how)
		s.kill("a")
		s.drive(func() { s.coordinator.Remove(3, wire.NewDeparture("c", topology.Finished, "")) })
		s.join("a", "c")
		s.wantVersion("a", "2: +a *b +c")
		if origin := s.task("a").Version().Origin; origin != wire.Origin_ORIGIN_UNSPECIFIED {
			t.Errorf("the state's origin is %v", origin)
		}
	}
}

func TestGroupFailsIfNoRerunIsPossible(t *testing.T) {
	for name, before := range map[string]func(*harness){
		"no restart after all": func(s *harness) { s.expect(Outlook{}) },
		"the standby is gone":  func(s *harness) { s.kill("b") },
	} {
		t.Run(name, func(t *testing.T) {
			s := finishing(t, 1, topology.Finished)
			before(s)
			s.kill("a")
			s.wantCause(s.coordinator.Failure(), "UNSPECIFIED: its last leader, a, did not finish: a died")
		})
	}
}
