package groupcomm_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
)

var errDisk = errors.New("the disk is full")

// A faulty codec runs its hooks first.
type faulty struct{ onAppend, onDecode func() error }

func (f faulty) Append(buf []byte, v int) ([]byte, error) { return append(buf, byte(v)), f.onAppend() }

func (f faulty) Decode(data []byte, dst *int) error {
	*dst = int(data[0])
	return f.onDecode()
}

func fine() error { return nil }

func TestOneMembersTroubleAbortsTheStep(t *testing.T) {
	places := map[string]func(trouble func() error) call{
		"body": func(trouble func() error) call {
			return step(sumOf(1), func(context.Context, *groupcomm.Group) error { return trouble() })
		},
		"encoder":           func(trouble func() error) call { return allGather[int](faulty{trouble, fine}, 1) },
		"decoder":           func(trouble func() error) call { return allGather[int](faulty{fine, trouble}, 1) },
		"decoder in a step": func(trouble func() error) call { return step(allGather[int](faulty{fine, trouble}, 1), barrier) },
		"decoder of a total": func(trouble func() error) call {
			return allReduce("x", groupcomm.ReduceFunc("first", faulty{fine, trouble}, func(a, _ int) int { return a }), 1)
		},
		"ignored call": func(trouble func() error) call {
			return step(func(ctx context.Context, g *groupcomm.Group) error {
				_ = allGather[int](faulty{trouble, fine}, 1)(ctx, g)
				return nil
			})
		},
	}
	for place, with := range places {
		t.Run(place, func(t *testing.T) {
			run(t, job{Tasks: 3}, func(m *member) {
				for culprit := range 3 {
					if m.Rank() == culprit {
						m.fails(with(func() error { return errDisk })(m.ctx, m.Group), errDisk)
						m.update()
						m.fails(with(func() error { panic("oops") })(m.ctx, m.Group), nil, "panic: oops", "step_test.go")
					} else {
						m.fails(with(fine)(m.ctx, m.Group), groupcomm.ErrAborted, taskID(culprit), errDisk.Error())
						m.update()
						m.fails(with(fine)(m.ctx, m.Group), groupcomm.ErrAborted, taskID(culprit), "panic: oops")
					}
					m.goesOn(3)
				}
			})
		})
	}
}

func TestPanicInReducerIsAnErrorForAll(t *testing.T) {
	reducer := groupcomm.ReduceFunc("f", codec.Gob[int](), func(a, b int) int { return a / b })
	run(t, job{Tasks: 5}, func(m *member) {
		m.fails(allReduce("x", reducer, 0)(m.ctx, m.Group), nil, "divide by zero")
		m.goesOn(5)
		m.fails(groupcomm.NewReduce(m.Group, "x", reducer).Do(m.ctx, new(int), 0), nil, "divide by zero")
		m.goesOn(5)
	})
}

func TestTheSameMistakeEverywhereIsToldOnce(t *testing.T) {
	run(t, job{Tasks: 3}, func(m *member) {
		m.equal("the error", fmt.Sprint(allGather[int](nil, 0)(m.ctx, m.Group)), `group "g": allgather "x": its codec is nil`)
	})
}

func TestEveryCallFailsUntilTheUpdate(t *testing.T) {
	run(t, job{Tasks: 2}, func(m *member) {
		version := m.Topology().Version
		failure := sumOf(m.Rank())(m.ctx, m.Group)
		m.fails(failure, groupcomm.ErrMismatch)
		for _, c := range []call{sumOf(1), broadcastDo(ints, nil), barrier, step()} {
			m.fails(c(m.ctx, m.Group), failure)
		}
		m.equal("the changes", m.update().Exist(), false)
		m.equal("the version", m.Topology().Version, version+1)
		m.goesOn(2)
	})
}

func TestRoundDoesNotRepeatAnAbortedStep(t *testing.T) {
	run(t, job{Tasks: 2}, func(m *member) {
		attempts := 0
		err := m.Round(m.ctx, func(ctx context.Context) error {
			attempts++
			if err := m.Barrier(ctx); err != nil || m.IsLeader() {
				return err
			}
			return errDisk
		})
		m.fails(err, []error{groupcomm.ErrAborted, errDisk}[m.Rank()])
		m.equal("the attempts", attempts, 1)
		m.must(m.Round(m.ctx, m.Barrier))
	})
}

func TestDeadlineAbortsTheStep(t *testing.T) {
	waitOut := step(func(ctx context.Context, _ *groupcomm.Group) error { return untilLost(ctx) })
	for _, link := range links() {
		run(t, job{Tasks: 3, Link: link}, func(m *member) {
			for _, c := range []call{barrier, sumOf(1), sumOf(100_000), reduceDo(1), step(sumOf(1)), step(), waitOut} {
				for _, timeout := range []time.Duration{0, 5 * time.Millisecond} {
					if m.Rank() == 1 {
						ctx, cancel := context.WithTimeout(m.ctx, timeout)
						m.fails(c(ctx, m.Group), context.DeadlineExceeded)
						cancel()
					} else {
						m.fails(waitOut(m.ctx, m.Group), groupcomm.ErrAborted, taskID(1), "deadline exceeded")
					}
					m.goesOn(3)
				}
			}
		})
	}
}

func TestEndOfAContextAfterItsStepIsHarmless(t *testing.T) {
	run(t, job{Tasks: 2}, func(m *member) {
		for range 3 {
			ctx, cancel := context.WithCancel(m.ctx)
			m.must(step(sumOf(1))(ctx, m.Group))
			m.must(sumOf(100_000)(ctx, m.Group))
			cancel()
		}
		m.equal("the version", m.Topology().Version, uint64(1))
	})
}

func TestStepWithHundredsOfCalls(t *testing.T) {
	for _, link := range links() {
		run(t, job{Tasks: 3, Link: link}, func(m *member) {
			total, broadcast := groupcomm.NewAllReduce(m.Group, "total", sumOne), groupcomm.NewBroadcast(m.Group, "i", ints)
			m.must(m.Step(m.ctx, func(ctx context.Context) error {
				// The root can run far ahead in these, since it never waits for an answer.
				for i := range 400 {
					v := []int{i * (1 - m.Rank())}
					if err := broadcast.Do(ctx, &v); err != nil || v[0] != i {
						return errors.Join(err, fmt.Errorf("broadcast %d gave %d", i, v))
					}
				}
				for i := range 300 {
					var got int
					if err := errors.Join(total.Do(ctx, &got, i+m.Rank()), m.Barrier(ctx)); err != nil || got != 3*i+3 {
						return errors.Join(err, fmt.Errorf("allreduce %d gave %d", i, got))
					}
				}
				return nil
			}))
		})
	}
}
