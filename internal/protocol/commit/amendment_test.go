package commit

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
)

func TestSurvivorRebuildsWhatANewcomerGetsWhole(t *testing.T) {
	s := running(t, sized(1, 3, 5), shared, "b", "d", "f")
	s.join("a", "e", "g")
	s.kill("b")
	s.update()
	survivor, newcomer := s.task("d"), s.task("e")
	if survivor.heard.Version != nil || len(survivor.heard.Amendment.Version.Seats) != 3 {
		t.Errorf("a survivor got more than the three new seats: %v", survivor.heard)
	}
	s.wantVersion("d", "2: +a *d +e f +g")
	if !proto.Equal(survivor.Version(), newcomer.Version()) {
		t.Errorf("d has {%v}, and e has {%v}", survivor.Version(), newcomer.Version())
	}
}

func TestAmendmentLostWithTheDriverIsMadeUpForByTheWhole(t *testing.T) {
	s := trio(t)
	s.kill("c")
	s.task("b").deaf = true
	s.update()
	s.wantVersion("b", "1: *a b c")
	s.task("b").deaf = false
	s.restart()
	s.wantVersion("b", "2: *a b")
}

func TestRepeatedAmendmentIsAppliedOnce(t *testing.T) {
	s := trio(t)
	s.kill("a")
	s.update()
	s.task("b").Hear(s.task("b").heard)
	s.wantVersion("b", "2: *b c")
	s.wantOut("b", "none")
}

func TestAmendmentThatDoesNotFitTakesTheMemberOut(t *testing.T) {
	for name, a := range map[string]*wire.Amendment{
		"a version is skipped":      {Version: &wire.Version{Number: 3}},
		"a seat has no rank":        {Version: &wire.Version{Number: 2, Seats: []*wire.Seat{{}}}},
		"a new rank is too high":    {Version: &wire.Version{Number: 2, Seats: []*wire.Seat{{}}}, Added: []uint32{4}},
		"a former rank is too high": {Version: &wire.Version{Number: 2}, Removed: []uint32{3}},
	} {
		t.Run(name, func(t *testing.T) {
			s := trio(t)
			s.task("a").Hear(&wire.Directive{Number: a.Version.Number, Amendment: a})
			s.wantOut("a", "EXPELLED: a was expelled (the driver sent a version that makes no sense)")
		})
	}
}

// A field that is added to Version must be added to withSeats too.
func TestWithSeatsCopiesEveryField(t *testing.T) {
	v := &wire.Version{
		Number: 1, Seats: []*wire.Seat{{}}, Leader: "a", LeaderLost: true, Restartable: true,
		Origin: wire.Origin_ORIGIN_START, Changes: &wire.Changes{}, Rules: &wire.Rules{},
	}
	copied := withSeats(v, v.Seats, v.Rules).ProtoReflect()
	fields := copied.Descriptor().Fields()
	for i := range fields.Len() {
		if !copied.Has(fields.Get(i)) {
			t.Errorf("%s is lost", fields.Get(i).Name())
		}
	}
}
