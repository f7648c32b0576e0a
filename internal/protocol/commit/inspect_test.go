package commit

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func (s *harness) wantStall(want string) {
	s.Helper()
	stall, ok := s.coordinator.Stall()
	got := fmt.Sprintf("%v for %v in %s for %v%s", stall.Waiting, stall.For, stall.Where, stall.Awaited, stall.Lack.GetText())
	if !ok || got != want {
		s.Fatalf("the stall is %q (%v), want %q", got, ok, want)
	}
}

func TestStallNamesTheCallAndWhoIsNotInIt(t *testing.T) {
	s := trio(t)
	for _, id := range []string{"a", "c"} {
		s.task(id).Record(reduce(asIs))
		s.task(id).Wait([]string{"b"})
	}
	s.settle()
	s.pass(9 * time.Second)
	s.wantStall(`[a c] for 10s in Reduce "loss", step 1, for [b]`)
}

func TestStallSparesAMemberThatNobodyWaitsFor(t *testing.T) {
	s := trio(t)
	s.task("a").Record(reduce(asIs))
	s.task("a").Wait([]string{"c"})
	s.settle()
	s.wantStall(`[a] for 1s in Reduce "loss", step 1, for [c]`)
}

func TestStallSaysWhatAGroupLacks(t *testing.T) {
	s := newHarness(t, sized(2, 3, 3), shared)
	s.join("a")
	s.pass(10 * time.Second)
	s.wantStall("[a] for 10s in Join for []the group has 1, below its minimum of 2")
	s.expect(Outlook{Coming: []string{"b"}})
	s.wantStall("[a] for 10s in Join for []the group has 1, below its minimum of 2; running, but not yet in Join: b")
}

func TestHolderIsIndispensableUntilTheNewcomerHasTheState(t *testing.T) {
	s := running(t, sized(1, 1, 2), shared, "a")
	s.join("b")
	s.abort("a")
	s.update()
	if got := s.coordinator.Indispensable(); !slices.Equal(got, []uint64{s.task("a").peer.Incarnation}) {
		t.Fatalf("before step 0, the indispensable are %v, want only a", got)
	}
	s.step()
	if got := s.coordinator.Indispensable(); got != nil {
		t.Fatalf("after step 0, the indispensable are %v, want none", got)
	}
}
