package commit

import (
	"slices"
	"testing"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// aborted returns three members, of which b has returned an error of its own.
func aborted(t *testing.T, rules *wire.Rules, entry *wire.Entry, o Outlook) *harness {
	s := running(t, rules, entry, "a", "b", "c")
	s.expect(o)
	s.abort("b")
	s.settle()
	s.wantStep("b", "ABORTED: b gave up")
	s.settle()
	return s
}

// wantWait checks that members wait for a final decision, and lets them say so.
func (s *harness) wantWait(ids ...string) {
	s.Helper()
	for _, id := range ids {
		s.wantStep(id, "in doubt")
	}
	s.settle()
}

func TestWhatBecomesOfAnAbort(t *testing.T) {
	const stands, changed = "ABORTED: b gave up", "TOPOLOGY_CHANGED: b "
	for name, c := range map[string]struct {
		then func(*harness)
		want string
	}{
		"it fails":                 {func(s *harness) { s.leave(topology.Failed, "b") }, changed + "failed"},
		"it leaves":                {func(s *harness) { s.leave(topology.Left, "b") }, changed + "left"},
		"it is killed":             {func(s *harness) { s.kill("b") }, changed + "died"},
		"it fails after a restart": {func(s *harness) { s.restart(); s.leave(topology.Failed, "b") }, changed + "failed"},
		"it goes on":               {func(s *harness) { s.resolveAndAskNext(s.task("b")) }, stands},
		"it turns to other groups": {func(s *harness) { s.drive(func() { s.coordinator.GoesOn(2) }) }, stands},
		"it stays":                 {func(s *harness) { s.pass(goOnTime) }, stands},
	} {
		t.Run(name, func(t *testing.T) {
			s := aborted(t, sized(2, 3, 3), shared, Outlook{Closed: true})
			s.wantWait("a", "c")
			c.then(s)
			s.wantStep("a", c.want)
			s.wantStep("c", c.want)
		})
	}
}

func TestAbortStandsAtOnceWhereTheGroupCannotDoWithoutTheMember(t *testing.T) {
	for name, c := range map[string]struct {
		entry   *wire.Entry
		outlook Outlook
		want    string
	}{
		"no restarts":     {shared, Outlook{Closed: true}, "ABORTED: b gave up"},
		"none for b":      {shared, Outlook{RestartsLeft: map[string]int{"a": 1, "b": 0}}, "ABORTED: b gave up"},
		"no way to enter": {&wire.Entry{}, Outlook{RestartsLeft: map[string]int{"b": 1}}, "ABORTED: b gave up"},
		"a restart for b": {shared, Outlook{RestartsLeft: map[string]int{"b": 1}}, "in doubt"},
	} {
		t.Run(name, func(t *testing.T) { aborted(t, sized(3, 3, 3), c.entry, c.outlook).wantStep("a", c.want) })
	}
}

func TestLateErrorCountsOnlyIfItIsTheSame(t *testing.T) {
	s := aborted(t, sized(1, 3, 3), shared, Outlook{})
	s.abort("a")
	s.task("c").Abort(wire.NewCause(wire.Kind_KIND_ABORTED, []string{"c"}, "c found its context cancelled"))
	s.wantStep("a", "ABORTED: b gave up")
	s.wantWait("c")
	s.leave(topology.Failed, "b")
	s.wantWait("c")
	s.leave(topology.Failed, "a")
	s.wantStep("c", "TOPOLOGY_CHANGED: b failed, a failed")
}

func (s *harness) expire(id string) {
	s.task(id).Expire(wire.NewCause(wire.Kind_KIND_ABORTED, []string{id}, "%s timed out", id))
	s.settle()
}

func TestDeadlineDoesNotWaitForAFrozenMember(t *testing.T) {
	s := trio(t)
	s.task("c").deaf = true
	s.expire("a")
	s.wantStep("a", "in doubt")
	s.pass(unvotedReportTime)
	_, cause, _ := s.task("a").Resolve()
	if !slices.Equal(cause.GetAwaited(), []string{"c"}) {
		t.Errorf("the cause is {%v}, which should await c", cause)
	}
	s.task("c").deaf = false
	s.restart()
	s.update()
	s.wantVersion("c", "2: *a b c")
}

func TestMemberThatCommittedAloneAfterADeadlineIsNoSurvivor(t *testing.T) {
	s := trio(t)
	s.vote()
	c := s.task("c")
	c.deaf = true
	s.expire("a")
	s.pass(votedReportTime - TickInterval)
	s.wantStep("a", "in doubt")
	s.pass(TickInterval)
	s.wantStep("a", "ABORTED: a timed out")
	c.Commit(nil, 0)
	s.leave(topology.Finished, "c")
	if d := s.stored().Absences[0].Departure; d.Why() != topology.Expelled {
		t.Errorf("%v, and should have been expelled", d.Public())
	}
}

func TestMemberThatCommittedAloneIsExpelledWithoutHearingTheDecision(t *testing.T) {
	s := trio(t)
	s.vote()
	c := s.task("c")
	c.deaf = true
	s.expire("a")
	s.pass(votedReportTime)
	c.Commit(nil, 0)
	s.expire("c")
	s.wantCause(c.FailUnvoted(), "ABORTED: c timed out")
	c.WantNext()
	s.settle()
	if absences := s.stored().Absences; len(absences) != 1 || absences[0].Departure.Detail != committedAlone {
		t.Errorf("the absences are %v, and c should have been expelled", absences)
	}
}

func TestOnlyAMemberThatHasNotVotedFailsWithoutADecision(t *testing.T) {
	s := trio(t)
	s.task("b").Vote()
	for _, id := range []string{"a", "b"} {
		s.disconnect(id)
		s.expire(id)
	}
	s.wantCause(s.task("a").FailUnvoted(), "ABORTED: a timed out")
	s.wantCause(s.task("b").FailUnvoted(), "none")
}
