package groupcomm_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
)

var errBadRow = errors.New("a bad row")

func TestRoundRepeatsWithoutAMemberThatFails(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return errBadRow },
		"panic": func() error { panic(errBadRow) },
	} {
		for _, culprit := range []string{taskID(0), taskID(2)} {
			t.Run(name+" in "+culprit, func(t *testing.T) {
				err := groupcommtest.Run(t.Context(), job{Tasks: 3, Min: 2}, func(ctx context.Context, self *task.Task) error {
					g, err := self.Join(ctx, "g")
					if err != nil {
						return err
					}
					var size int
					err = g.Round(ctx, func(ctx context.Context) error {
						if self.ID() == culprit {
							return fail()
						}
						if groupcomm.NewAllReduce(g, "size", sumOne).Do(ctx, &size, 1) != nil {
							return errors.New("an error that hides its cause")
						}
						return nil
					})
					if self.ID() != culprit && (err != nil || size != 2) {
						t.Errorf("%s got %d and %v, want 2 and no error", self.ID(), size, err)
					}
					return err
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestRoundIsAbortedIfTheMemberGoesOn(t *testing.T) {
	for name, goOn := range map[string]func(*member){
		"here":             func(*member) {},
		"in another group": func(m *member) { m.must(m.join("other").Barrier(m.ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, job{Tasks: 3, Min: 1}, func(m *member) {
				want := groupcomm.ErrAborted
				if m.Rank() == 1 {
					want = errBadRow
				}
				m.fails(m.Round(m.ctx, func(ctx context.Context) error {
					if m.Rank() == 1 {
						return errBadRow
					}
					return m.Barrier(ctx)
				}), want, "a bad row")
				goOn(m)
				m.goesOn(3)
			})
		})
	}
}

func TestCancellingADerivedContextOnlyAbortsTheStep(t *testing.T) {
	for name, body := range map[string]func(context.Context, *member) error{
		"errgroup": func(ctx context.Context, m *member) error {
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() error { return m.Barrier(ctx) })
			group.Go(func() error { return errBadRow })
			return group.Wait()
		},
		"no cause": func(ctx context.Context, m *member) error {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			m.fails(m.Barrier(ctx), context.Canceled)
			return errBadRow
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, job{Tasks: 2}, func(m *member) {
				err := m.Round(m.ctx, func(ctx context.Context) error {
					if m.IsLeader() {
						return body(ctx, m)
					}
					<-ctx.Done()
					return ctx.Err()
				})
				if m.IsLeader() {
					m.fails(err, errBadRow)
				} else {
					m.fails(err, groupcomm.ErrAborted, taskID(0))
				}
				m.goesOn(2)
			})
		})
	}
}

// In a wave of eight, most members wait for the idle one only through others.
func TestDeadlineNamesTheAwaitedTask(t *testing.T) {
	const tasks, idle = 8, 5
	var calling, returned sync.WaitGroup
	calling.Add(tasks - 1)
	returned.Add(tasks - 1)
	run(t, job{Tasks: tasks}, func(m *member) {
		if m.Rank() == idle {
			returned.Wait()
			m.fails(m.Barrier(m.ctx), groupcomm.ErrAborted, "waiting for")
		} else {
			calling.Done()
			calling.Wait()
			ctx, cancel := context.WithTimeout(m.ctx, 200*time.Millisecond)
			defer cancel()
			m.fails(m.Barrier(ctx), nil, "deadline exceeded", "while waiting for", taskID(idle))
			returned.Done()
		}
		m.goesOn(tasks)
	})
}

func TestNewcomerThatIsOutOfStepFailsAlone(t *testing.T) {
	runTasks(t, job{Tasks: 2, Max: 3}, func(m *member) {
		round := 0
		m = m.join("g", task.Share(&round, codec.Gob[int]()))
		seed := 7
		if err := groupcomm.NewBroadcast(m.Group, "seed", codec.Gob[int]()).Do(m.ctx, &seed); m.id == "late" {
			m.fails(err, groupcomm.ErrMismatch, "late joined late", `broadcast "seed"`)
			return
		}
		for ; round < 5; round++ {
			m.must(m.Round(m.ctx, m.Barrier))
		}
	}, groupcommtest.Add("late", 2))
}

func TestJoinAgainStartsANewGroup(t *testing.T) {
	const cycles = 40
	for name, c := range map[string]struct {
		group  func(cycle int) string
		option func(state *int) task.JoinOption
	}{
		"plain":     {func(int) string { return "g" }, func(*int) task.JoinOption { return task.JoinOption{} }},
		"stateless": {func(int) string { return "g" }, func(*int) task.JoinOption { return task.Stateless() }},
		"shared":    {func(int) string { return "g" }, func(n *int) task.JoinOption { return task.Share(n, codec.Gob[int]()) }},
		"in turn":   {func(i int) string { return fmt.Sprint(i % 20) }, func(*int) task.JoinOption { return task.JoinOption{} }},
	} {
		t.Run(name, func(t *testing.T) {
			runTasks(t, job{Tasks: 3, Min: 2}, func(self *member) {
				versions := map[string]uint64{}
				for cycle := 0; cycle < cycles; cycle++ {
					m := self.join(c.group(cycle), c.option(&cycle))
					var total int
					m.must(groupcomm.NewAllReduce(m.Group, "cycles", sumOne).Do(m.ctx, &total, cycle))
					m.equal("the sum", total, 3*cycle)
					versions[m.Name()]++
					m.equal("the version", m.Topology().Version, versions[m.Name()])
					m.must(m.Leave(m.ctx))
				}
			})
		})
	}
}
