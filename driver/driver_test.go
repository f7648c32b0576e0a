package driver_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/task"
	"github.com/copse/copse/topology"
)

var errBroke = errors.New("it broke")

// failing returns a program in which one task fails, before or after it meets the others.
func failing(id string, late bool) program {
	return func(ctx context.Context, t *task.Task) error {
		if t.ID() == id && !late {
			return errBroke
		}
		if err := meet(ctx, t); err != nil || t.ID() != id {
			return err
		}
		return errBroke
	}
}

func TestADeclaredGroupMustBegin(t *testing.T) {
	t.Parallel()
	d := start(t, driver.Config{Groups: []driver.Group{{Name: "g", Size: 1}, {Name: "eval", Size: 1}}})
	d.TaskExited("a", runTask(limited(t), d.TaskEnv("a"), meet))
	d.NoMoreTasks()
	wantError(t, d.Wait(limited(t)), nil, `group "eval" never began`)
}

func TestWaitGivesTheVerdict(t *testing.T) {
	for _, tc := range []struct {
		name    string
		min     int
		run     program
		verdict string
	}{
		{"all finish", 3, meet, "<nil>"},
		{"nobody joins a group", 3, func(context.Context, *task.Task) error { return nil }, "<nil>"},
		{"one never joins", 3, failing("c", false), "c failed: it broke"},
		{"one never joins, and is not needed", 2, failing("c", false), "<nil>"},
		{"one fails at the end", 3, failing("c", true), "c failed: it broke"},
		{"one fails at the end, and is not needed", 2, failing("c", true), "<nil>"},
		{"the leader fails at the end", 2, failing("a", true), "a failed: it broke"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			d := start(t, driver.Config{Tasks: 3, Min: tc.min})
			errs := runJob(t, d, tc.run, "a", "b", "c")
			if got := fmt.Sprint(d.Wait(t.Context())); got != tc.verdict {
				t.Errorf("got %q, want %q; the tasks had %v", got, tc.verdict, errs)
			}
		})
	}
}

func TestGroupBelowItsMinimumEndsAfterThePatience(t *testing.T) {
	t.Parallel()
	d := start(t, driver.Config{Tasks: 2, Patience: 200 * time.Millisecond})
	err := runTask(limited(t), d.TaskEnv("a"), meet)
	wantError(t, err, groupcomm.ErrTooFewTasks, "it needs 2 and has 1")
	d.TaskExited("a", err)
	wantError(t, d.Wait(t.Context()), groupcomm.ErrTooFewTasks, "it needs 2 and has 1")
}

func TestWaitEndsWithItsContextOrTheDriver(t *testing.T) {
	d := start(t, driver.Config{Tasks: 1})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, d.Wait(ctx), context.Canceled, "")
	check(t, d.Close())
	wantError(t, d.Wait(t.Context()), nil, "the driver is closed")
}

func TestGuestsAreThoseUnannouncedThatHaveNotFailed(t *testing.T) {
	d := start(t, driver.Config{Tasks: 3})
	guest := func(id string) []string {
		return environ.ForTask(record.Process{ID: id}, d.Job(), d.Address(), d.Secret(), "")
	}
	finish := func(context.Context, *task.Task) error { return nil }
	check(t, runTask(limited(t), d.TaskEnv("own"), finish))
	check(t, runTask(limited(t), guest("good"), finish))
	wantError(t, runTask(limited(t), guest("bad"), failing("bad", false)), errBroke, "")
	if n := d.Guests(); n != 1 {
		t.Errorf("got %d guests, want 1", n)
	}
}

func TestWatchTellsTheJobsStory(t *testing.T) {
	d := start(t, driver.Config{Tasks: 1})
	watch := func(from uint64) (story []string) {
		for e, err := range d.Watch(t.Context(), from) {
			story = append(story, strings.Join(strings.Fields(fmt.Sprintln(e.Number, e.Kind, e.Group, e.Task, err)), " "))
			if e.Kind == driver.VersionIssued && e.Topology.Leader != "a" || e.Kind == driver.GroupEnded && !errors.Is(e.Err, groupcomm.ErrFinished) {
				t.Errorf("got %+v", e)
			}
		}
		return story
	}
	live := make(chan []string)
	go func() { live <- watch(0) }()
	runJob(t, d, func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "g")
		if err != nil {
			return err
		}
		return g.Leave(ctx)
	}, "a")

	want := []string{
		"1 driver started <nil>", "2 task connected a <nil>", "3 version issued g <nil>", "4 member left g a <nil>",
		"5 version cut g <nil>", "6 group ended g <nil>", "7 task ended a <nil>", "8 job ended <nil>",
	}
	got := <-live
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if late := watch(5); !slices.Equal(late, want[4:]) {
		t.Errorf("from 5: got %q", late)
	}
}

func TestWatchSaysWhatWasPruned(t *testing.T) {
	c := driver.Config{Tasks: 1, Dir: t.TempDir(), HistoryOnly: true, KeepBytes: 1000}
	d := start(t, c)
	for range 100 {
		d.TaskExited("a", errBroke)
	}
	check(t, d.Close())
	for _, err := range start(t, c).Watch(limited(t), 1) {
		wantError(t, err, nil, "are no longer kept")
		return
	}
	t.Error("it yields nothing")
}

func TestDeclarationsShapeTheGroup(t *testing.T) {
	shape := topology.Shape{FanOut: 3}
	d := start(t, driver.Config{Groups: []driver.Group{{
		Name: "g", Members: []string{"c", "a", "b"}, Leader: "a", Shape: shape, Operators: []driver.Operator{{Name: "sum", Root: "b"}},
	}}})
	runJob(t, d, func(ctx context.Context, self *task.Task) error {
		g, err := self.Join(ctx, "g")
		if err != nil {
			return err
		}
		top, root := g.Topology(), groupcomm.NewReduce(g, "sum", groupcomm.Sum[int]()).Root()
		if top.Members[0].ID != "c" || top.Leader != "a" || top.Shape != shape || root != "b" {
			return fmt.Errorf("got %+v with the root %s", top, root)
		}
		return nil
	}, "a", "b", "c")
	check(t, d.Wait(t.Context()))
}

func TestWhatIsNotDeclaredIsRefused(t *testing.T) {
	for _, tc := range []struct{ id, group, operator, root, want string }{
		{"a", "h", "sum", "a", "the driver declares only g"},
		{"b", "g", "sum", "a", "b is not among the declared members: a"},
		{"a", "g", "max", "a", `"max"`},
		{"a", "g", "sum", "b", "declare"},
	} {
		d := start(t, driver.Config{Groups: []driver.Group{{Name: "g", Members: []string{"a"}, Operators: []driver.Operator{{Name: "sum", Root: "a"}}}}})
		errs := runJob(t, d, func(ctx context.Context, t *task.Task) error {
			g, err := t.Join(ctx, tc.group)
			if err != nil {
				return err
			}
			return groupcomm.NewReduce(g, tc.operator, groupcomm.Sum[int](), groupcomm.Root(tc.root)).Do(ctx, new([]int), nil)
		}, tc.id)
		wantError(t, errs[tc.id], nil, tc.want)
		wantError(t, d.Wait(t.Context()), nil, tc.want)
	}
}
