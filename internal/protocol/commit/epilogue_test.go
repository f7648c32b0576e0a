package commit

import (
	"testing"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// finishing returns a group in which all have finished but the leader, a.
func finishing(t *testing.T, restarts int) *harness {
	s := running(t, sized(2, 3, 3), shared, "a", "b", "c")
	s.expect(Outlook{RestartsLeft: map[string]int{"a": restarts}})
	s.task("b").StandBy(102)
	s.task("c").StandBy(103)
	s.settle()
	return s
}

func (s *harness) wantStandby(id string, want bool) {
	s.Helper()
	if a := s.task(id); a.Done() == want || s.coordinator.Detains(a.peer.Incarnation) != want {
		s.Fatalf("%s is the standby: %v, want %v", id, !want, want)
	}
}

func (s *harness) exit(id string, reason topology.Reason) {
	s.drive(func() { s.coordinator.Remove(s.task(id).peer.Incarnation, wire.NewDeparture(id, reason, "")) })
}

func TestStandbyStaysOnlyWhileARestartIsPossible(t *testing.T) {
	finishing(t, 0).wantStandby("b", false)

	s := finishing(t, 1)
	s.wantStandby("b", true)
	s.wantStandby("c", false)
	s.leave(topology.Finished, "a")
	s.wantStandby("b", false)

	s = finishing(t, 1)
	s.update() // the leader goes on
	s.wantStandby("b", false)
}

func TestSubstituteFinishesForALeaderThatDiedLast(t *testing.T) {
	s := finishing(t, 2)
	s.kill("a")
	for attempt := range uint64(2) {
		s.join("a")
		taken, given := s.task("a").Handover(), s.task("b").Handover()
		if taken.GetLast().GetLeader() != "a" || given.GetPair().GetNumber() != attempt+1 || given.Pair.Seats[1].Number != 102 {
			t.Fatalf("a takes {%v}, and b gives {%v}", taken, given)
		}
		s.exit("a", []topology.Reason{topology.Died, topology.Finished}[attempt])
	}
	s.wantCause(s.coordinator.Shortfall(), "none")
	s.wantStandby("b", false)
}

func TestGroupFailsIfNoSubstituteComes(t *testing.T) {
	for name, then := range map[string]func(*harness){
		"no restart after all": func(s *harness) { s.expect(Outlook{}) },
		"the standby is gone":  func(s *harness) { s.disconnect("b") },
		"the patience is over": func(s *harness) { s.pass(patience) },
	} {
		t.Run(name, func(t *testing.T) {
			s := finishing(t, 1)
			s.kill("a")
			s.wantCause(s.coordinator.Failure(), "none")
			then(s)
			s.wantCause(s.coordinator.Failure(), "UNSPECIFIED: its last leader, a, did not finish: a died")
		})
	}
}
