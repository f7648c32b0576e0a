package commit

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// A cost is what the driver spends, with a Ready after every status. Its time
// leaves out encoding and I/O.
type cost struct {
	busy                         time.Duration
	directives, statuses, stored int // in bytes
}

// meter adds what a scene costs from now on to c, until stop is called.
func (c *cost) meter(s *harness) (stop func()) {
	s.busy, s.tap = 0, func(a *testTask, message proto.Message) {
		switch m := message.(type) {
		case *wire.Status:
			c.statuses += proto.Size(m)
		case *wire.GroupState:
			c.stored += proto.Size(m)
		case *wire.Directive:
			c.directives += proto.Size(m)
		}
		// Thousands of members in one process have no room for a rebuilt version each.
		if issued := s.coordinator.state.Version; a != nil && a.version != nil && a.version.Number == issued.Number {
			a.version = issued
		}
	}
	return func() { c.busy += s.busy }
}

func crowd(size int) (rules *wire.Rules, ids []string) {
	for i := range size {
		ids = append(ids, fmt.Sprintf("task-%05d", i))
	}
	return sized(1, uint32(size), uint32(size)), ids
}

// formation lasts from the first Join until all have committed step 0.
func (c *cost) formation(t testing.TB, size int) {
	rules, ids := crowd(size)
	s := newHarness(t, rules, shared)
	defer c.meter(s)()
	s.join(ids...)
	s.step()
	s.wantAllIn(1, size)
}

// recovery lasts from a death until all have committed the next step 0.
func (c *cost) recovery(t testing.TB, size int) {
	rules, ids := crowd(size)
	s := running(t, rules, shared, ids...)
	defer c.meter(s)()
	s.kill(ids[size/2])
	s.update()
	s.step()
	s.wantAllIn(2, size-1)
}

// massJoin doubles the group.
func (c *cost) massJoin(t testing.TB, size int) {
	_, ids := crowd(size)
	s := running(t, sized(1, uint32(size/2), uint32(size)), shared, ids[:size/2]...)
	defer c.meter(s)()
	s.join(ids[size/2:]...)
	s.pass(TickInterval)
	s.step()
	if got := len(s.tasks[0].Changes().Joined); got != size/2 {
		t.Fatalf("a member knows of %d of the %d that wait", got, size/2)
	}
	s.tasks[0].Stop(nil)
	s.update()
	s.step()
	s.wantAllIn(2, size)
}

// massLoss halves it.
func (c *cost) massLoss(t testing.TB, size int) {
	rules, ids := crowd(size)
	s := running(t, rules, shared, ids...)
	defer c.meter(s)()
	s.kill(ids[:size/2]...)
	s.update()
	s.step()
	s.wantAllIn(2, size/2)
}

// fatalLoss takes it below its minimum.
func (c *cost) fatalLoss(t testing.TB, size int) {
	rules, ids := crowd(size)
	rules.Min = uint32(size)
	s := running(t, rules, shared, ids...)
	defer c.meter(s)()
	s.kill(ids[:size*2/3]...)
	s.update()
	s.expect(Outlook{Closed: true})
	if out := s.task(ids[size-1]).Out(); out.GetKind() != wire.Kind_KIND_TOO_FEW_TASKS {
		t.Fatalf("a survivor has the cause %v", out)
	}
}

// wantAllIn checks that so many members have committed step 0 of a version with as many seats.
func (s *harness) wantAllIn(version uint64, size int) {
	s.Helper()
	members := s.members()
	if len(members) != size {
		s.Fatalf("there are %d members, want %d", len(members), size)
	}
	for _, a := range members {
		if v := a.Version(); v.Number != version || len(v.Seats) != size || a.Step() != 1 {
			s.Fatalf("%s is at step %d of version %d, which has %d seats", a.id, a.Step(), v.Number, len(v.Seats))
		}
	}
}

func TestBytesToAndFromTheDriverAreLinear(t *testing.T) {
	for name, run := range map[string]func(*cost, testing.TB, int){
		"formation": (*cost).formation, "recovery": (*cost).recovery, "mass join": (*cost).massJoin, "mass loss": (*cost).massLoss,
		"fatal loss": (*cost).fatalLoss,
	} {
		var small, large cost
		run(&small, t, 500)
		run(&large, t, 2000)
		if large.directives > 5*small.directives || large.statuses > 5*small.statuses {
			t.Errorf("%s: 500 members cost %+v, and 2,000 cost %+v", name, small, large)
		}
	}
}

func BenchmarkFormation(b *testing.B) { benchmark(b, (*cost).formation) }
func BenchmarkRecovery(b *testing.B)  { benchmark(b, (*cost).recovery) }
func BenchmarkMassJoin(b *testing.B)  { benchmark(b, (*cost).massJoin) }
func BenchmarkMassLoss(b *testing.B)  { benchmark(b, (*cost).massLoss) }

func benchmark(b *testing.B, run func(*cost, testing.TB, int)) {
	for _, size := range []int{100, 1_000, 10_000, topology.MaxMembers} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			var c cost
			for b.Loop() {
				run(&c, b, size)
			}
			n := float64(b.N)
			b.ReportMetric(0, "ns/op") // mostly the members', who would run side by side
			b.ReportMetric(c.busy.Seconds()*1000/n, "coordinator-ms/op")
			b.ReportMetric(float64(c.directives)/n, "directive-B/op")
			b.ReportMetric(float64(c.statuses)/n, "status-B/op")
			b.ReportMetric(float64(c.stored)/n, "stored-B/op")
		})
	}
}
