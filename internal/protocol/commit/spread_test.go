package commit

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
)

const crowdSize = 200

// spreading returns a crowd whose first version has been issued, with trouble done to the
// tasks, which it gets in the order in which they are sent the version. It counts the copies that the coordinator sends.
func spreading(t *testing.T, trouble func(tasks []*testTask)) (s *harness, copies *int) {
	rules, ids := crowd(crowdSize)
	s, copies = newHarness(t, rules, shared), new(int)
	s.tap = func(_ *testTask, message proto.Message) {
		if d, ok := message.(*wire.Directive); ok && (d.Version != nil || d.Blob.GetData() != nil) {
			*copies++
		}
	}
	s.start(ids...)
	trouble(slices.Concat(s.tasks[crowdSize-1:], s.tasks[:crowdSize-1]))
	s.settle()
	return s, copies
}

func wantCopies(t *testing.T, got *int, want int) {
	t.Helper()
	if *got != want {
		t.Errorf("the coordinator sent %d copies of the version, want %d", *got, want)
	}
}

func TestSmallGroupGetsItsVersionFromTheDriver(t *testing.T) {
	rules, ids := crowd(32)
	for _, a := range running(t, rules, shared, ids...).tasks {
		if a.heard.Version == nil {
			t.Fatalf("%s heard %v", a.id, a.heard)
		}
	}
}

func TestLargeGroupPassesItsVersionOn(t *testing.T) {
	s, copies := spreading(t, func([]*testTask) {})
	wantCopies(t, copies, 8)
	for _, a := range s.tasks {
		if !proto.Equal(a.Version(), s.stored().Version) {
			t.Fatalf("%s has another version than the driver", a.id)
		}
	}
}

func TestFrozenSourceCostsOnlyItsChildrenACopy(t *testing.T) {
	s, copies := spreading(t, func(tasks []*testTask) { tasks[1].frozen = true })
	if got := len(s.members()); got != crowdSize-8 {
		t.Fatalf("%d members have the version, want all but 8", got)
	}
	s.pass(transferTime)
	s.step()
	s.wantAllIn(1, crowdSize)
	wantCopies(t, copies, 16)
}

func TestTreeStartsAnewIfItsFirstMembersAreSilent(t *testing.T) {
	s, copies := spreading(t, func(tasks []*testTask) {
		for _, a := range tasks[:8] {
			a.deaf = true
		}
	})
	s.pass(transferTime)
	if got := len(s.members()); got != crowdSize-8 {
		t.Fatalf("%d members have the version, want all but 8", got)
	}
	wantCopies(t, copies, 8) // those to the deaf are not counted
}

func TestMembersThatLackTheVersionReportInItsCut(t *testing.T) {
	s, _ := spreading(t, func(tasks []*testTask) { tasks[1].frozen = true })
	s.tasks[0].frozen = false
	s.kill(s.tasks[0].id)
	s.update()
	s.step()
	s.wantAllIn(2, crowdSize-1)
}

func TestMemberThatWaitsForASourceIsNotOverdue(t *testing.T) {
	const silent = 8 * 7 // the tree starts anew for longer than the Grace
	s, _ := spreading(t, func(tasks []*testTask) {
		for _, a := range tasks[1:silent] {
			a.deaf = true
		}
		tasks[0].frozen = true
	})
	s.tasks[crowdSize-1].Stop(nil)
	s.pass(3 * Grace)
	s.update()
	s.step()
	s.wantAllIn(2, crowdSize-silent+1)
}

func TestRestartedDriverSpreadsOnlyToThoseWhoLackTheVersion(t *testing.T) {
	s, copies := spreading(t, func(tasks []*testTask) {
		for _, a := range tasks[crowdSize/2:] {
			a.frozen = true
		}
	})
	for _, a := range s.tasks {
		a.frozen, a.deferred = false, nil
	}
	*copies = 0
	s.restart()
	s.step()
	s.wantAllIn(1, crowdSize)
	wantCopies(t, copies, 8)
}

func TestWrongBlobIsNotTakenForTheVersion(t *testing.T) {
	s, _ := spreading(t, func(tasks []*testTask) { tasks[1].frozen = true })
	a := s.tasks[slices.IndexFunc(s.tasks, func(a *testTask) bool { return a.Wanted() != nil })]
	a.Fetched(a.Wanted(), newBlob(&wire.Directive{Version: &wire.Version{Number: 1}}))
	s.wantVersion(a.id, "none")
	s.settle()
	if !proto.Equal(a.Version(), s.stored().Version) {
		t.Fatal("the driver has not made up for the fetch")
	}
}

func FuzzBlob(f *testing.F) {
	f.Add(newBlob(&wire.Directive{Version: &wire.Version{Number: 2}, Decision: &wire.Decision{}}).Data)
	f.Add(newBlob(&wire.Directive{Amendment: &wire.Amendment{Version: &wire.Version{Number: 2}, Removed: []uint32{1}}}).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		a := trio(t).task("a")
		a.Hear(&wire.Directive{Number: 2, Blob: &wire.BlobRef{Digest: digestOf(data), Data: data}})
		if status := a.Status(); status.Version != 2 && status.Departure == nil && status.MissedBlob == 0 {
			t.Fatalf("the member neither moves on nor says why: %v", status)
		}
	})
}
