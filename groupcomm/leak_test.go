package groupcomm_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/copse/copse/groupcomm"
)

// A census counts what the process holds. Outside Linux it sees only goroutines.
type census struct{ Goroutines, Descriptors, Mappings int }

func takeCensus() census {
	descriptors, _ := os.ReadDir("/proc/self/fd")
	mappings, _ := os.ReadFile("/proc/self/maps")
	return census{runtime.NumGoroutine(), len(descriptors), bytes.Count(mappings, []byte("memfd:"))}
}

// holdsNoMore allows for goroutines that are on their way out, which give no sign.
func holdsNoMore(t *testing.T, before census) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		now := takeCensus()
		if now.Goroutines <= before.Goroutines && now.Descriptors <= before.Descriptors && now.Mappings <= before.Mappings {
			return
		}
		if time.Since(start) > 10*time.Second {
			t.Errorf("the process holds %+v, and held %+v", now, before)
			return
		}
	}
}

func TestClosingStraightAfterTheLastCall(t *testing.T) {
	const jobs, atOnce = 1000, 8
	lastCalls := []call{barrier, sumOf(1), sumOf(5000), broadcastApart(5000), reduceApart(1), step(reduceDo(1)), allGather(ints, nil)}
	play := func(seed int) {
		run(t, job{Tasks: 2 + seed%3/2, Link: links()[seed%len(links())]}, func(m *member) {
			jitter(rand.New(rand.NewPCG(uint64(seed), uint64(m.Rank()))))
			m.must(lastCalls[seed%len(lastCalls)](m.ctx, m.Group))
		})
	}
	play(0) // the runtime's poller opens on first use, and stays open
	before := takeCensus()
	var running sync.WaitGroup
	for first := range atOnce {
		running.Go(func() {
			for seed := first; seed < jobs && !t.Failed(); seed += atOnce {
				play(seed)
			}
		})
	}
	running.Wait()
	holdsNoMore(t, before)
}

func TestTopologyChangesLeaveNothingBehind(t *testing.T) {
	const visits = 250 // each of which is two changes
	for _, link := range links() {
		var before census
		gone := make(chan struct{}, 1)
		runTasks(t, job{Tasks: 3, Min: 2, Link: link}, func(m *member) {
			var visit int
			for m = m.join("g", share(&visit)); ; {
				m.must(m.Round(m.ctx, func(ctx context.Context) error {
					// This opens every link.
					return groupcomm.NewAllToAll(m.Group, "x", ints).Do(ctx, new([]groupcomm.Part[[]int]), make([][]int, m.Size()))
				}))
				if m.IsLeader() && visit == 0 {
					before = takeCensus()
				} else if m.IsLeader() && visit == visits {
					holdsNoMore(t, before)
				}
				m.must(m.Barrier(m.ctx))
				if visit++; visit > visits {
					return
				}
				if m.Rank() == 2 {
					m.must(m.Leave(m.ctx))
					<-gone
					m = m.join("g", share(&visit))
					continue
				}
				m.must(m.Round(m.ctx, m.Barrier))
				if m.IsLeader() {
					gone <- struct{}{}
				}
				for !m.TopologyChanges().Exist() {
					time.Sleep(100 * time.Microsecond) // leave a core for the driver
					m.must(m.Barrier(m.ctx))
				}
			}
		})
	}
}
