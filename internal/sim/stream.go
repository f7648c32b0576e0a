package sim

import (
	"slices"
	"time"

	"github.com/copse/copse/internal/wire"
)

// A client models control.Client.
type client struct {
	stream  *stream      // nil once the task knows that it is broken
	status  *wire.Status // the latest; a task has one seat at a time
	outcome *wire.Departure
	parted  bool
}

// A stream joins a task to one run of the driver.
type stream struct {
	task     *task
	broken   bool
	up, down direction
}

// A direction is half of a stream: a mailbox, in which a message may yet be
// replaced, and then a connection, with which it may be lost.
type direction struct {
	mailbox []message
	lane    lane
}

// A message replaces a waiting one on its topic, which is a seat or parting.
type message struct {
	topic  uint64
	arrive func()
}

const parting = 0

func (s *stream) put(d *direction, topic uint64, arrive func()) {
	if i := slices.IndexFunc(d.mailbox, func(m message) bool { return m.topic == topic }); i >= 0 {
		d.mailbox[i].arrive = arrive
		return
	}
	if d.mailbox = append(d.mailbox, message{topic, arrive}); len(d.mailbox) > 1 {
		return
	}
	w := s.task.world
	w.after(w.delay(), func() {
		for _, m := range d.mailbox {
			d.lane.send(w, func() {
				if !s.broken {
					m.arrive()
				}
			})
		}
		d.mailbox = nil
	})
}

// sever breaks the stream. Each end finds out in its own time.
func (s *stream) sever() {
	if s.broken {
		return
	}
	s.broken = true
	t := s.task
	t.after(t.upTo(2*time.Second), func() { t.driver.hangUp(s) })
	t.after(t.upTo(2*time.Second), func() {
		t.do(func() {
			t.logf(t.name, "has no stream")
			if t.stream = nil; t.group != nil {
				t.group.update()
			}
			t.dial()
		})
	})
}

func (t *task) dial() {
	switch {
	case t.cutOffUntil == never:
		return
	case t.now < t.cutOffUntil || t.driver.coordinator == nil:
		t.after(t.upTo(time.Second)+10*time.Millisecond, func() { t.do(t.dial) })
		return
	}
	t.stream = &stream{task: t}
	t.driver.accept(t.stream)
	t.sendStatus()
	t.sendOutcome()
}

func (t *task) sendStatus() {
	if s, status := t.stream, t.status; s != nil && status != nil {
		s.put(&s.up, status.Seat, func() { t.driver.hear(t, status) })
	}
}

func (t *task) sendOutcome() {
	if s := t.stream; s != nil && t.outcome != nil {
		s.put(&s.up, parting, func() { t.driver.conclude(t) })
	}
}

func (s *stream) direct(d *wire.Directive) {
	t := s.task
	s.put(&s.down, d.Seat, func() {
		t.do(func() {
			if g := t.group; g != nil && g.seat == d.Seat {
				g.hear(d)
			}
		})
	})
}

func (s *stream) farewell() {
	s.put(&s.down, parting, func() {
		s.task.parted = true
		s.task.wake()
	})
}
