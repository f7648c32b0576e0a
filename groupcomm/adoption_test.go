package groupcomm_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
)

func TestTheStateIsAdoptedInPlace(t *testing.T) {
	type model struct {
		Round   int
		Flat    []int
		Tail    []int
		Best    *int
		Centers [][]int
	}
	const rounds = 5
	for name, c := range map[string]struct {
		job    job
		faults []groupcommtest.Fault
	}{
		"from the leader":   {job{Tasks: 3, Min: 2, Max: 4}, []groupcommtest.Fault{groupcommtest.Kill(taskID(0), 2), groupcommtest.Add("late", 3)}},
		"from a checkpoint": {job{Tasks: 1}, []groupcommtest.Fault{groupcommtest.Restart(taskID(0), 3)}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			runTasks(t, c.job, func(m *member) {
				rows := [][]int{{7}}
				s := model{Flat: make([]int, 2), Best: new(1), Centers: slices.Clone(rows)}
				flat, best := s.Flat, s.Best
				m = m.join("g", task.Share(&s, codec.Gob[model]()), task.Checkpoint(dir, 0))
				for ; s.Round < rounds; s.Round++ {
					m.must(m.Round(m.ctx, func(context.Context) error { return nil }))
					if s.Round == 0 {
						s.Tail, *best = s.Flat[1:], 0
					}
					flat[0]++
					s.Tail[0]++
					s.Centers[0] = []int{s.Round}
				}
				m.equal("the buffer", s.Flat, []int{rounds, rounds})
				m.equal("whether the pointer is kept", s.Best == best && *best == 0, true)
				m.equal("the input", rows, [][]int{{7}})
			}, c.faults...)
		})
	}
}

func TestAStateThatWouldChangeIsRefused(t *testing.T) {
	type model struct{ Epochs any }
	_ = outcome(t, job{Tasks: 2}, func(m *member) {
		_, err := m.task.Join(m.ctx, "g", task.Share(&model{time.May}, codec.JSON[model]()))
		m.fails(err, nil, "model.Epochs", "time.Month comes back as float64")
	})
}
