package sim

import (
	"container/heap"
	"math"
	"time"
)

const never = time.Duration(math.MaxInt64)

// A clock runs events in order of time, and equals in the order of their making.
type clock struct {
	now    time.Duration
	made   int
	events events
}

func (c *clock) after(d time.Duration, run func()) {
	c.made++
	heap.Push(&c.events, &event{c.now + d, c.made, run})
}

// advance runs the next event.
func (c *clock) advance() {
	e := heap.Pop(&c.events).(*event)
	c.now = e.at
	e.run()
}

// A lane keeps events in order whatever their delays, as a connection does.
type lane struct{ last time.Duration }

func (l *lane) send(w *world, arrive func()) {
	l.last = max(l.last, w.now+w.delay())
	w.after(l.last-w.now, arrive)
}

type event struct {
	at     time.Duration
	number int
	run    func()
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(*event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].number < e[j].number
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
