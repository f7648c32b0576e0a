package groupcomm_test

import (
	"fmt"
	"testing"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/topology"
)

// These tests have the values that Apache REEF's own expect. As there, the root
// only coordinates.

func oneTo(n int) (items []int) {
	for i := range n {
		items = append(items, i+1)
	}
	return items
}

func TestREEFBroadcastAndReduce(t *testing.T) {
	run(t, shaped(10, topology.Shape{FanOut: 3}, ""), func(m *member) {
		broadcast, reduce := groupcomm.NewBroadcast(m.Group, "j", ints), groupcomm.NewReduce(m.Group, "sum", sumOne)
		if !m.IsLeader() {
			m.must(reduce.Send(m.ctx, m.Rank()))
			for range 10 {
				var j []int
				m.must(broadcast.Receive(m.ctx, &j))
				m.must(reduce.Send(m.ctx, j[0]*(j[0]+1)/2))
			}
			return
		}
		var total int
		m.must(reduce.Receive(m.ctx, &total))
		m.equal("the sum of the ranks", total, 45)
		for j, want := range []int{9, 27, 54, 90, 135, 189, 252, 324, 405, 495} {
			m.must(broadcast.Send(m.ctx, []int{j + 1}))
			m.must(reduce.Receive(m.ctx, &total))
			m.equal("the sum of the triangular numbers", total, want)
		}
	})
}

func TestREEFScatter(t *testing.T) {
	type options = []groupcomm.ScatterOption
	backwards, counts := groupcomm.Order("task3", "task2", "task1"), groupcomm.Counts(1, 0, 7)
	run(t, job{IDs: []string{"task0", "task1", "task2", "task3"}}, func(m *member) {
		scatter := groupcomm.NewScatter(m.Group, "items", ints)
		for _, c := range []struct {
			options options
			shares  [][]int
		}{
			{nil, [][]int{{1, 2, 3}, {4, 5, 6}, {7, 8}}},
			{options{backwards}, [][]int{{7, 8}, {4, 5, 6}, {1, 2, 3}}},
			{options{counts}, [][]int{{1}, {}, {2, 3, 4, 5, 6, 7, 8}}},
			{options{counts, backwards}, [][]int{{2, 3, 4, 5, 6, 7, 8}, {}, {1}}},
		} {
			if m.IsLeader() {
				m.must(scatter.Send(m.ctx, oneTo(8), c.options...))
				continue
			}
			share := []int{-1}
			m.must(scatter.Receive(m.ctx, &share))
			m.equal("the share", share, c.shares[m.Rank()-1])
		}
	})
}

func TestREEFScatterAndReduce(t *testing.T) {
	for _, shape := range []topology.Shape{{Flat: true}, {FanOut: 2}} {
		run(t, shaped(5, shape, ""), func(m *member) {
			scatter, reduce := groupcomm.NewScatter(m.Group, "items", ints), groupcomm.NewReduce(m.Group, "sum", sumOne)
			var (
				share []int
				total int
			)
			if m.IsLeader() {
				m.must(scatter.Send(m.ctx, oneTo(100)))
				m.must(reduce.Receive(m.ctx, &total))
				m.equal(fmt.Sprintf("the sum on %+v", shape), total, 5050)
				return
			}
			m.must(scatter.Receive(m.ctx, &share))
			for _, item := range share {
				total += item
			}
			m.must(reduce.Send(m.ctx, total))
		})
	}
}

// Shard and Scatter both follow topology.Share, as TestOperators shows.
func TestREEFCounts(t *testing.T) {
	const items = 10_000
	for tasks := 1; tasks <= 99; tasks++ {
		_, first := topology.Share(items, tasks, 0)
		end, previous := 0, first
		for i := range tasks {
			lo, hi := topology.Share(items, tasks, i)
			if count := hi - lo; lo != end || count > previous || count < first-1 {
				t.Fatalf("share %d of %d is [%d, %d), after one of %d that ends at %d", i, tasks, lo, hi, previous, end)
			}
			end, previous = hi, hi-lo
		}
		if end != items {
			t.Fatalf("the shares of %d tasks add up to %d", tasks, end)
		}
	}
}
