package sim

import (
	"math"
	"slices"
	"sort"
	"time"
)

const never = time.Duration(math.MaxInt64)

// A clock runs events in order of time, and equals in the order of their making.
type clock struct {
	now time.Duration
	// events holds the next one last, so that those which are due soon are the cheapest to add.
	events []event
}

type event struct {
	at  time.Duration
	run func()
}

func (c *clock) after(d time.Duration, run func()) {
	i := sort.Search(len(c.events), func(i int) bool { return c.events[i].at <= c.now+d })
	c.events = slices.Insert(c.events, i, event{c.now + d, run})
}

// advance runs the next event.
func (c *clock) advance() {
	last := len(c.events) - 1
	e := c.events[last]
	c.now, c.events = e.at, c.events[:last]
	e.run()
}

// A lane keeps events in order whatever their delays, as a connection does.
type lane struct{ last time.Duration }

func (l *lane) send(w *world, arrive func()) {
	l.last = max(l.last, w.now+w.delay())
	w.after(l.last-w.now, arrive)
}
