package commit

import (
	"slices"
	"testing"
	"time"
)

func (s *scene) wantStall(want string) {
	s.Helper()
	if stall, ok := s.coordinator.Stall(); !ok || stall.String() != want {
		s.Fatalf("the stall is %q (%v), want %q", stall, ok, want)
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
	s.wantStall(`a, c have waited 10s in Reduce "loss", step 1, for b`)
}

func TestStallSaysWhatAGroupLacks(t *testing.T) {
	s := newScene(t, sized(2, 3, 3), shared)
	s.join("a")
	s.pass(10 * time.Second)
	s.wantStall("a has waited 10s in Join for more tasks: it has 1, its size is 3 and its minimum 2")
	s.expect(Outlook{Coming: []string{"b"}})
	s.wantStall("a has waited 10s in Join for b")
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
