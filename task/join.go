package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/internal/member"
	"github.com/copse/copse/internal/wire"
)

// Join makes the task a member of a group. At the group's start, it returns once
// the other members have called it too. A task that comes later needs [Share] or
// [Stateless], and waits until the members reach UpdateTopology and there is room
// for it. Join stands in for an UpdateTopology that is the task's very next call.
//
// A task that has left a group, or was expelled, may join it again.
func (t *Task) Join(ctx context.Context, group string, o ...JoinOption) (*groupcomm.Group, error) {
	g, err := t.seat(group, o)
	if err != nil {
		return nil, fmt.Errorf("%s cannot join: %w", t.ID(), err)
	}
	if err := g.Join(ctx); err != nil {
		return nil, err
	}
	return (*groupcomm.Group)(g), nil
}

var errFinished = errors.New("the task has finished")

func (t *Task) seat(group string, options []JoinOption) (*member.Group, error) {
	c := member.Config{
		Name: group, Control: t.control, Endpoint: t.endpoint, Patience: t.config.Patience, Observer: t.observer, Log: t.config.Log,
		Contributed: t.reporter.nudge,
	}
	if err := cmp.Or(wire.CheckName("group's name", group), t.configure(&c, options)); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.stopped != nil:
		return nil, t.stopped.Err()
	case t.finished:
		return nil, errFinished
	}
	if earlier := t.groups[group]; earlier != nil {
		if !earlier.Out() {
			return nil, fmt.Errorf("it is in group %q already", group)
		}
		earlier.Close()
		t.tally.left = t.tally.left.plus(earlier.Progress())
	}
	if c.Checkpoint != nil {
		t.checkpoints[group] = c.Checkpoint.File
	}
	t.groups[group] = member.New(c)
	return t.groups[group], nil
}
