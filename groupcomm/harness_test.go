package groupcomm_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/driver"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
	"github.com/copse/copse/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hang is how long a job may take before it is taken to be stuck.
const hang = time.Minute

type job = groupcommtest.Job

var (
	ints   = codec.Slice[int]()
	sum    = groupcomm.Sum[int]()
	sumOne = groupcomm.Scalar(sum)
)

func links() []string {
	if runtime.GOOS == "linux" {
		return []string{"shm", "tcp"}
	}
	return []string{"tcp"}
}

func taskID(rank int) string { return fmt.Sprintf("task-%04d", rank) }

// shaped returns a job whose group has trees of the given shape.
func shaped(tasks int, shape topology.Shape, link string) job {
	return job{Tasks: tasks, Link: link, Groups: []driver.Group{{Name: "g", Shape: shape}}}
}

// A member is a task under test, with the group that it joined.
type member struct {
	*groupcomm.Group
	t    *testing.T
	ctx  context.Context
	task *task.Task
	id   string
}

// run runs script as every member of the group "g".
func run(t *testing.T, j job, script func(*member)) {
	t.Helper()
	runTasks(t, j, func(m *member) { script(m.join("g")) })
}

// runTasks is run for scripts that do their own joining.
func runTasks(t *testing.T, j job, script func(*member), faults ...groupcommtest.Fault) {
	t.Helper()
	if err := outcome(t, j, script, faults...); err != nil {
		t.Errorf("the job failed: %v", err)
	}
}

// outcome is runTasks for jobs that may fail.
func outcome(t *testing.T, j job, script func(*member), faults ...groupcommtest.Fault) error {
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	defer cancel()
	return groupcommtest.Run(ctx, j, func(ctx context.Context, self *task.Task) error {
		script(&member{t: t, ctx: ctx, task: self, id: self.ID()})
		return nil
	}, faults...)
}

func (m member) join(group string, o ...task.JoinOption) *member {
	m.t.Helper()
	var err error
	m.Group, err = m.task.Join(m.ctx, group, o...)
	m.must(err)
	return &m
}

// must ends the task on an error, which fails the test unless the task was killed.
func (m *member) must(err error) {
	m.t.Helper()
	if err == nil {
		return
	}
	if !errors.Is(m.ctx.Err(), context.Canceled) {
		m.t.Errorf("%s: %v", m.id, err)
	}
	runtime.Goexit()
}

func (m *member) equal(what string, got, want any) {
	m.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		m.t.Errorf("%s: %s (-want +got):\n%s", m.id, what, diff)
	}
}

// fails checks that err matches kind, unless that is nil, and has the phrases.
func (m *member) fails(err, kind error, phrases ...string) {
	m.t.Helper()
	m.t.Logf("%s: %v", m.id, err)
	if err == nil || kind != nil && !errors.Is(err, kind) {
		m.t.Errorf("%s: got the error %v, want %v with %q", m.id, err, kind, phrases)
		return
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			m.t.Errorf("%s: the error %q lacks %q", m.id, err, phrase)
		}
	}
}

func (m *member) update() topology.Changes {
	m.t.Helper()
	changes, err := m.UpdateTopology(m.ctx)
	m.must(err)
	return changes
}

// goesOn checks that the group works after an update, and has so many members.
func (m *member) goesOn(size int) {
	m.t.Helper()
	m.update()
	var count int
	m.must(groupcomm.NewAllReduce(m.Group, "count", sumOne).Do(m.ctx, &count, 1))
	m.equal("the number of members", count, size)
}
