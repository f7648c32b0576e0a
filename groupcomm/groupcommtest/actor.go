package groupcommtest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/internal/member"
	"github.com/copse/copse/internal/protocol/fault"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/task"
)

// An actor is one incarnation of a task, and the observer of its steps.
type actor struct {
	*stage
	id  string
	env []string
	// life ends when the actor is killed, or has ended by itself.
	life   context.Context
	end    context.CancelCauseFunc
	exited sync.Once
	// knocked is closed when the actor first asks to join a group, which is first.
	knocked chan struct{}
	first   string

	// The stage's mutex guards these. attempts holds each group's current round.
	groups   map[string]*member.Group
	attempts map[string]int
	injected bool // a fault has failed its body
}

var (
	errKilled = errors.New("killed by the test")
	errGoexit = errors.New("the task's function called runtime.Goexit, as t.Fatal does")
)

func (s *stage) announce(id string) *actor {
	a := &actor{
		stage: s, id: id, env: s.driver.TaskEnv(id), knocked: make(chan struct{}),
		groups: map[string]*member.Group{}, attempts: map[string]int{},
	}
	a.env = append(a.env, environ.ForPosition(slices.Index(s.job.ids(), id)+1))
	a.life, a.end = context.WithCancelCause(s.ctx)
	return a
}

// live is to an actor what task.Main is to a process.
func (a *actor) live() {
	var t *task.Task
	config, err := task.ParseEnv(a.env)
	if config.Log = a.job.Log; err == nil {
		t, err = task.Connect(member.WithObserver(a.life, a), config)
	}
	defer func() { a.exit(err) }()
	if err != nil {
		return
	}
	defer func() {
		if errors.Is(err, groupcomm.ErrFinished) {
			err = nil
		} else if err == nil && a.life.Err() == nil {
			a.audit.finish(a)
		}
		err = errors.Join(err, t.Finish(a.life, err))
	}()
	defer fault.Recover(&err)
	err = errGoexit
	err = a.run(a.life, t)
}

func (a *actor) exit(err error) {
	own := false
	a.exited.Do(func() {
		own = true
		a.driver.TaskExited(a.id, err)
	})
	a.end(nil)
	if own && err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		if !a.injected {
			a.audit.fail(a.id, err)
		}
		a.failures = append(a.failures, err)
	}
}

// die tells the driver first, so that it takes the actor for dead and not for
// one that left.
func (a *actor) die() error {
	a.exited.Do(func() { a.driver.TaskExited(a.id, errKilled) })
	a.end(errKilled)
	return errKilled
}

func (a *actor) Joining(g *member.Group) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.groups) == 0 {
		a.first = g.Name()
		close(a.knocked)
	}
	a.groups[g.Name()] = g
}

func (a *actor) Body(ctx context.Context, g *member.Group, body func(context.Context) error) error {
	round, everyone := a.arrive(g)
	a.mu.Lock()
	a.attempts[g.Name()] = round
	a.mu.Unlock()

	if err := a.audit.body(ctx, a.id, g, round, body); err != nil {
		return err
	}
	if err := a.strike(ctx, a, round, everyone); err != nil {
		return err
	}
	a.mu.Lock()
	newcomers := slices.Clone(a.newcomers)
	a.mu.Unlock()
	for _, newcomer := range newcomers {
		newcomer.awaitNotice(ctx, g)
	}
	return nil
}

func (a *actor) Committed(g *member.Group) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rounds[g.Name()] = max(a.rounds[g.Name()], a.attempts[g.Name()])
}

// awaitNotice holds another member back until it knows that this actor waits to
// join, so that the round in which it enters does not depend on timing.
func (a *actor) awaitNotice(ctx context.Context, other *member.Group) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	select {
	case <-a.knocked:
	case <-ctx.Done():
		return
	}
	a.mu.Lock()
	own := a.groups[a.first]
	a.mu.Unlock()
	if a.first == other.Name() && !own.Out() {
		_ = other.AwaitNotice(ctx, a.id) // it fails if the step is lost or the actor gone
	}
}
