// Package workload times collectives through the public API, with default settings.
// The method is that of the MPI programs in bench/, so that the figures compare.
package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

const (
	batches   = 7
	batchTime = 40 * time.Millisecond
	// ElementSize is that of a float32.
	ElementSize = 4
)

// A Result is the figures for one size.
type Result struct {
	Bytes int `json:"bytes"`
	// Microseconds is the time of one step.
	Microseconds float64 `json:"us"`
	// AlgorithmBandwidth is Bytes over that time, in GB/s. BusBandwidth is what a
	// link must carry for it, and so compares across numbers of tasks.
	AlgorithmBandwidth float64 `json:"algbw"`
	BusBandwidth       float64 `json:"busbw"`
	// Wrong counts the wrong values on all tasks.
	Wrong int `json:"wrong"`
}

// CheckWorkload refuses a name that is no workload's.
func CheckWorkload(name string) error {
	if _, ok := workloads[name]; !ok && name != Recovery {
		return fmt.Errorf("unknown workload %q: choose %s or %s", name, strings.Join(Workloads(), ", "), Recovery)
	}
	return nil
}

// Workloads returns the names that Run takes.
func Workloads() []string { return slices.Sorted(maps.Keys(workloads)) }

// Run is one task's part in timing a workload at each size. The leader reports.
func Run(ctx context.Context, t *task.Task, workload string, sizes []int, report func(Result) error) error {
	g, err := t.Join(ctx, "bench")
	if err != nil {
		return err
	}
	timer := timer{g: g, slowest: groupcomm.NewAllReduce(g, "time", groupcomm.Scalar(groupcomm.Max[time.Duration]()))}
	wrong := groupcomm.NewAllReduce(g, "wrong", groupcomm.Scalar(groupcomm.Sum[int]()))
	for _, size := range sizes {
		w := workloads[workload](g, size/ElementSize)
		seconds, err := timer.median(ctx, w.step)
		if err != nil {
			return err
		}
		mine, err := w.check(ctx)
		if err != nil {
			return err
		}
		speed := float64(size) / seconds / 1e9
		result := Result{Bytes: size, Microseconds: seconds * 1e6, AlgorithmBandwidth: speed, BusBandwidth: speed * w.busFactor}
		if err := wrong.Do(ctx, &result.Wrong, mine); err != nil {
			return err
		}
		if g.IsLeader() {
			if err := report(result); err != nil {
				return err
			}
		}
	}
	return nil
}

type timer struct {
	g       *groupcomm.Group
	slowest *groupcomm.AllReduce[time.Duration]
}

// median returns the median batch's seconds per step.
func (t timer) median(ctx context.Context, step func(context.Context) error) (float64, error) {
	steps, err := t.stepsPerBatch(ctx, step)
	if err != nil {
		return 0, err
	}
	seconds := make([]float64, batches)
	for i := range seconds {
		if seconds[i], err = t.batch(ctx, step, steps); err != nil {
			return 0, err
		}
	}
	return Median(seconds), nil
}

// stepsPerBatch warms up, and finds how many steps fill a batch. An estimate from a few
// steps is not enough, since one interruption among them would make every batch far too short.
func (t timer) stepsPerBatch(ctx context.Context, step func(context.Context) error) (int, error) {
	if _, err := t.batch(ctx, step, 3); err != nil {
		return 0, err
	}
	for tried := 5; ; {
		estimate, err := t.batch(ctx, step, tried)
		if err != nil {
			return 0, err
		}
		steps := int(batchTime.Seconds()/estimate) + 2
		if steps <= 2*tried {
			return steps, nil
		}
		tried = steps
	}
}

// batch returns the slowest task's seconds per step.
func (t timer) batch(ctx context.Context, step func(context.Context) error, steps int) (float64, error) {
	if err := t.g.Barrier(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	for range steps {
		if err := step(ctx); err != nil {
			return 0, err
		}
	}
	var elapsed time.Duration
	err := t.slowest.Do(ctx, &elapsed, max(time.Since(start), 1))
	return elapsed.Seconds() / float64(steps), err
}

// Median sorts an odd number of figures, and returns the middle one.
func Median(figures []float64) float64 {
	slices.Sort(figures)
	return figures[len(figures)/2]
}
