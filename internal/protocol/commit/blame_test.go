package commit

import (
	"testing"

	"github.com/copse/copse/internal/protocol/wire"
)

// call has members make a call, and stop as if it had shown a mismatch.
func (s *harness) call(name string, ids ...string) {
	for _, id := range ids {
		s.task(id).Record(Call{Signature: Signature{Kind: name}.Seal()})
		s.task(id).Stop(wire.NewCause(wire.Kind_KIND_MISMATCH, []string{id}, "a frame differs"))
	}
}

// grown returns a group that a and b started, and that c and d then joined.
func grown(t *testing.T) *harness {
	s := running(t, sized(1, 2, 4), shared, "a", "b")
	s.join("c", "d")
	s.abort("a")
	s.update()
	s.step()
	return s
}

func TestNewcomersThatAreOutOfStepFailAlone(t *testing.T) {
	s := grown(t)
	s.call("sum", "a", "b")
	s.call("seed", "c", "d")
	s.settle()
	s.wantOut("c", "MISMATCH: c joined late, and is out of step with the others: in step 1, a is at sum where c is at seed")
	s.update()
	s.wantVersion("a", "3: *a b")
}

func TestMismatchAmongTheOldestMembersIsEveryones(t *testing.T) {
	s := grown(t)
	s.call("sum", "a", "c", "d")
	s.call("seed", "b")
	s.settle()
	s.wantStep("c", "MISMATCH: in step 1, a is at sum where b is at seed")
}

func TestBrokenLinksAreBlamedOnTheEndThatTheyShare(t *testing.T) {
	for name, versions := range map[string][][]string{
		"found at once":     {{"a", "b", "c"}, {"a", "b", "c"}},
		"found one by one":  {{"b", "a"}, {"c", "a"}, {"d", "a"}},
		"one of them twice": {{"b", "a"}, {"c", "a"}, {"c", "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, sized(1, 4, 4), shared, "a", "b", "c", "d")
			for _, ends := range versions {
				s.wantOut("a", "none")
				s.task(ends[0]).Stop(wire.NewCause(wire.Kind_KIND_LINK_BROKEN, ends, "it broke"))
				s.update()
				s.step()
			}
			s.wantOut("a", "EXPELLED: a was expelled (again, it broke)")
			if left := len(s.members()); left != 3 {
				t.Errorf("%d members are left, want 3", left)
			}
		})
	}
}

func TestLinksThatAMemberShutForWantOfADriverAreNotBroken(t *testing.T) {
	s := running(t, sized(1, 3, 3), shared, "a", "b", "c")
	for range 2 {
		s.wantOut("b", "none")
		s.disconnect("b")
		s.blame("b", "a")
		s.task("b").ShutEarly()
		s.blame("c", "b")
		s.settle()
		s.task("b").offline = false
		s.update()
		s.step()
	}
	s.wantOut("b", "EXPELLED: b was expelled (again, b lost a)")
	s.wantOut("c", "none")
}
