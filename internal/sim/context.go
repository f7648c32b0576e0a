package sim

import (
	"context"
	"time"
)

// epoch is the wall-clock time at which every run begins.
var epoch = time.Unix(1e9, 0)

// A simContext ends by simulated time, or when a fault ends it. Contexts derived from it
// end in the same event, with no goroutine between, so that a run replays exactly.
type simContext struct {
	context.Context
	clock    *clock
	deadline time.Duration
	done     chan struct{}
	err      error
	children []func()
}

func (c *clock) newContext(parent context.Context, deadline time.Duration) *simContext {
	return &simContext{Context: parent, clock: c, deadline: deadline, done: make(chan struct{})}
}

func (c *simContext) Deadline() (time.Time, bool) { return epoch.Add(c.deadline), c.deadline != never }
func (c *simContext) Done() <-chan struct{}       { return c.done }

func (c *simContext) Err() error {
	switch {
	case c.err != nil:
		return c.err
	case c.clock.now >= c.deadline:
		return context.DeadlineExceeded
	}
	return c.Context.Err()
}

// AfterFunc is how package context ties a child to this parent.
func (c *simContext) AfterFunc(f func()) (stop func() bool) {
	c.children = append(c.children, f)
	return func() bool { return true }
}

func (c *simContext) end(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	if err == context.DeadlineExceeded { //nolint:errorlint // it is never wrapped here
		c.deadline = c.clock.now
	}
	close(c.done)
	for _, cancel := range c.children {
		cancel()
	}
}

// Now makes a task a member.Clock.
func (t *task) Now() time.Time { return epoch.Add(t.now) }

// WithDeadline is the other half of that.
func (t *task) WithDeadline(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	at := deadline.Sub(epoch)
	t.after(max(at-t.now, 0), t.wake)
	return t.newContext(parent, at), func() {}
}
