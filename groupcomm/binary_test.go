package groupcomm_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/task"
)

func TestBinaryStateIsSharedAndResumed(t *testing.T) {
	type model struct {
		Began         time.Time
		Weights, Bias []float32
		None, Empty   []int
		Best          *float64
	}
	weights := []float32{1, 2, 3}
	want := model{Began: time.Unix(1e9, 0).UTC(), Weights: weights, Bias: weights[2:], Empty: []int{}, Best: new(0.0)}
	c, dir := codec.Binary[model](), t.TempDir()
	for _, resuming := range []bool{false, true} {
		runTasks(t, job{Tasks: 2}, func(m *member) {
			var state model
			if !resuming && m.id == taskID(0) {
				state = want
			}
			m = m.join("g", task.Share(&state, c), task.Checkpoint(dir, 0, task.Keep(1)))
			if !reflect.DeepEqual(state, want) || &state.Bias[0] != &state.Weights[2] {
				t.Errorf("%s has %+v when resuming is %v", m.id, state, resuming)
			}
			m.must(m.Barrier(m.ctx))
		})
	}
	if got, err := task.ReadCheckpoint(dir, c); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the checkpoint holds %+v, %v", got, err)
	}
}
