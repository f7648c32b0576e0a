package groupcommtest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/driver"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type state struct {
	Round, Total int
	Sizes        []int
}

// A counter is a job of three rounds, each of which counts twelve items, with a
// place for every kind of mistake.
type counter struct {
	inBody, afterCommit func(g *groupcomm.Group, s *state)
	atEnd               func(s state)
}

func (c counter) run(ctx context.Context, t *task.Task) error {
	var s state
	g, err := t.Join(ctx, "count", task.Share(&s, codec.Gob[state]()))
	if err != nil {
		return err
	}
	sum := groupcomm.NewAllReduce(g, "sum", groupcomm.Scalar(groupcomm.Sum[int]()))
	for s.Round < 3 {
		var items int
		err := g.Round(ctx, func(ctx context.Context) error {
			if c.inBody != nil {
				c.inBody(g, &s)
			}
			lo, hi := g.Shard(12)
			return sum.Do(ctx, &items, hi-lo)
		})
		if err != nil {
			return err
		}
		s.Round, s.Total = s.Round+1, s.Total+items
		if c.afterCommit != nil {
			c.afterCommit(g, &s)
		}
	}
	if c.atEnd != nil {
		c.atEnd(s)
	}
	return nil
}

func noteSize(g *groupcomm.Group, s *state) { s.Sizes = append(s.Sizes, g.Size()) }

func TestFaultsStrikeInTheirRound(t *testing.T) {
	type faults = []groupcommtest.Fault
	for name, c := range map[string]struct {
		min, max int
		faults   faults
		sizes    []int
	}{
		"none":          {3, 3, nil, []int{3, 3, 3}},
		"kill":          {2, 3, faults{groupcommtest.Kill("task-0001", 2)}, []int{3, 2, 2}},
		"kill a leader": {2, 3, faults{groupcommtest.Kill("task-0000", 1)}, []int{2, 2, 2}},
		"add":           {3, 4, faults{groupcommtest.Add("late", 1)}, []int{3, 4, 4}},
		"add two":       {3, 5, faults{groupcommtest.Add("a", 1), groupcommtest.Add("b", 2)}, []int{3, 4, 5}},
		"add too late":  {3, 4, faults{groupcommtest.Add("late", 3)}, []int{3, 3, 3}},
		"add a spare":   {3, 3, faults{groupcommtest.Add("spare", 1)}, []int{3, 3, 3}},
		"restart":       {3, 3, faults{groupcommtest.Restart("task-0000", 2)}, []int{3, 3, 3}},
		"error":         {2, 3, faults{groupcommtest.Fail("task-0000", 2, errors.New("oops"))}, []int{3, 2, 2}},
		"error, back":   {3, 3, faults{groupcommtest.FailAndRestart("task-0001", 2, errors.New("oops"))}, []int{3, 3, 3}},
		"add and kill":  {2, 4, faults{groupcommtest.Add("late", 1), groupcommtest.Kill("late", 3)}, []int{3, 4, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				mu   sync.Mutex
				ends []state
			)
			job := counter{afterCommit: noteSize, atEnd: func(s state) {
				mu.Lock()
				defer mu.Unlock()
				ends = append(ends, s)
			}}
			if err := groupcommtest.Run(t.Context(), groupcommtest.Job{Tasks: 3, Min: c.min, Max: c.max}, job.run, c.faults...); err != nil {
				t.Fatal(err)
			}
			if len(ends) != c.sizes[2] {
				t.Errorf("%d tasks got to the end, want %d", len(ends), c.sizes[2])
			}
			for _, s := range ends {
				if s.Total != 36 || !slices.Equal(s.Sizes, c.sizes) {
					t.Errorf("a task ends with %+v, want the total 36 and the sizes %v", s, c.sizes)
				}
			}
		})
	}
}

func TestRunTellsWhyAJobFailed(t *testing.T) {
	job, errDisk := groupcommtest.Job{Tasks: 3}, errors.New("the disk is full")
	run := func(f groupcommtest.Func, faults ...groupcommtest.Fault) error {
		return groupcommtest.Run(t.Context(), job, f, faults...)
	}

	err := run(counter{}.run, groupcommtest.Fail("task-0002", 2, errDisk))
	wantError(t, err, "task-0002 failed: the disk is full")
	if !errors.Is(err, errDisk) || !errors.Is(err, groupcomm.ErrAborted) {
		t.Errorf("%q does not match the tasks' errors", err)
	}
	err = run(counter{}.run, groupcommtest.Kill("task-0001", 1))
	if wantError(t, err, "task-0001", "killed by the test"); !errors.Is(err, groupcomm.ErrTooFewTasks) {
		t.Errorf("%q is not ErrTooFewTasks", err)
	}
	wantError(t, run(counter{}.run, groupcommtest.Kill("task-0001", 4)), "killing task-0001 in round 4 never happened")
	wantError(t, run(func(context.Context, *task.Task) error { panic("oops") }), "panic: oops")
}

func TestRehearsePassesASoundJob(t *testing.T) {
	declared := groupcommtest.Job{
		IDs:    []string{"master", "worker"},
		Groups: []driver.Group{{Name: "count", Members: []string{"master", "worker"}}},
	}
	for _, job := range []groupcommtest.Job{{Tasks: 1}, {Tasks: 3}, declared} {
		if err := groupcommtest.Rehearse(t.Context(), job, counter{}.run); err != nil {
			t.Errorf("%+v: %v", job, err)
		}
	}
	job := counter{afterCommit: noteSize}
	if err := groupcommtest.Rehearse(t.Context(), groupcommtest.Job{Tasks: 2}, job.run, cmpopts.IgnoreFields(state{}, "Sizes")); err != nil {
		t.Errorf("with the sizes ignored: %v", err)
	}
}

// A member can be through the body of such a round before the others have begun it.
func TestRehearsePassesALastRoundWithoutACall(t *testing.T) {
	run := func(ctx context.Context, t *task.Task) error {
		var round int
		g, err := t.Join(ctx, "count", task.Share(&round, codec.Gob[int]()))
		for ; err == nil && round < 1; round++ {
			err = g.Round(ctx, g.Barrier)
		}
		if err != nil {
			return err
		}
		return g.Round(ctx, func(context.Context) error { return nil })
	}
	for range 20 {
		if err := groupcommtest.Rehearse(t.Context(), groupcommtest.Job{Tasks: 2}, run); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRehearseFindsMistakes(t *testing.T) {
	unshared := func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "count")
		if err != nil {
			return err
		}
		return g.Round(ctx, g.Barrier)
	}
	for want, run := range map[string]groupcommtest.Func{
		"undisturbed: the body of round 1 changed the shared state": counter{
			inBody: func(_ *groupcomm.Group, s *state) { s.Total++ },
		}.run,
		"undisturbed: the shared state of group \"count\" differs between members at the start of round 2": counter{
			afterCommit: func(g *groupcomm.Group, s *state) { s.Total += g.Rank() },
		}.run,
		"differs between members at the end": counter{
			afterCommit: func(g *groupcomm.Group, s *state) { s.Total += g.Rank() * (s.Round / 3) },
		}.run,
		"after adding task-0003 in round 1: group \"count\" ends with another shared state": counter{afterCommit: noteSize}.run,
		"can enter only with task.Share or task.Stateless":                                  unshared,
		"there is nothing to rehearse":                                                      func(context.Context, *task.Task) error { return nil },
	} {
		wantError(t, groupcommtest.Rehearse(t.Context(), groupcommtest.Job{Tasks: 3}, run), want)
	}
}

func TestRehearseFindsAnErrorThatIsIgnored(t *testing.T) {
	careless := func(ctx context.Context, t *task.Task) error {
		var done bool
		g, err := t.Join(ctx, "count", task.Share(&done, codec.Gob[bool]()))
		if err == nil {
			done = g.Round(ctx, g.Barrier) == nil
		}
		return err
	}
	wantError(t, groupcommtest.Rehearse(t.Context(), groupcommtest.Job{Tasks: 2}, careless), "after failing task-0000 in round 1")
}

func TestRanksFollowTheIDs(t *testing.T) {
	ids := []string{"n9", "n10", "a"}
	err := groupcommtest.Run(t.Context(), groupcommtest.Job{IDs: ids}, func(ctx context.Context, self *task.Task) error {
		g, err := self.Join(ctx, "ranks")
		if err == nil && ids[g.Rank()] != self.ID() {
			t.Errorf("%s has rank %d", self.ID(), g.Rank())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}
