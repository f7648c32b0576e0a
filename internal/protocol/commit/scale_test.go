package commit

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
)

// A cost is what the driver spends, with a Ready after every status. Its time
// leaves out encoding and I/O.
type cost struct {
	busy                         time.Duration
	directives, statuses, stored int // in bytes
}

// meter adds what a scene costs from now on to c, until stop is called.
func (c *cost) meter(s *harness) (stop func()) {
	// Thousands of members in one process must share the work that grows with
	// their square: sizing a whole version, and keeping a rebuilt one.
	whole := map[*wire.Version]int{}
	s.busy, s.tap = 0, func(a *testTask, message proto.Message) {
		switch m := message.(type) {
		case *wire.Status:
			c.statuses += proto.Size(m)
		case *wire.GroupState:
			c.stored += proto.Size(m)
		case *wire.Directive:
			size, known := whole[m.Version]
			if !known {
				size = proto.Size(m)
			}
			c.directives += size
			if m.Version != nil {
				whole[m.Version] = size
			}
			if m.Amendment != nil {
				a.version = s.coordinator.state.Version
			}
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
}

// recovery lasts from a death until all have committed the next step 0.
func (c *cost) recovery(t testing.TB, size int) {
	rules, ids := crowd(size)
	s := running(t, rules, shared, ids...)
	defer c.meter(s)()
	s.kill(ids[size/2])
	s.update()
	s.step()
}

func TestBytesOfARecoveryAreLinear(t *testing.T) {
	var small, large cost
	small.recovery(t, 20)
	large.recovery(t, 200)
	if large.directives > 11*small.directives || large.statuses > 11*small.statuses {
		t.Fatalf("20 members cost %+v, and 200 cost %+v", small, large)
	}
}

func BenchmarkFormation(b *testing.B) { benchmark(b, (*cost).formation) }
func BenchmarkRecovery(b *testing.B)  { benchmark(b, (*cost).recovery) }

func benchmark(b *testing.B, run func(*cost, testing.TB, int)) {
	for _, size := range []int{100, 1_000, 10_000} {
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
