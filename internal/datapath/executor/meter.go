package executor

import "time"

// Reading the clock twice would slow the quickest calls by a tenth. So after one
// such call, the next few are taken to last as long, unless they come to move
// much data, or to wait for longer than a spin.
const (
	quickCall    = 2 * time.Microsecond
	quickPayload = 8 << 10
	untimedCalls = 30 // the period is prime, so that it does not keep step with a loop
)

// Totals say what an executor has done.
type Totals struct {
	// Sent and Received count the bytes of payloads.
	Sent, Received uint64
	Time           time.Duration
}

// A meter keeps the totals.
type meter struct {
	Totals
	began   time.Duration // zero while the call is not timed
	last    time.Duration // that the last timed call took
	untimed int           // calls left
	largest int           // of the call's values, in bytes, if that is over quickPayload
}

func (m *meter) begin() {
	if m.untimed == 0 {
		m.began = now()
	}
}

// slow has the rest of the call timed.
func (m *meter) slow() {
	if m.began == 0 {
		m.began = now()
	}
}

// move notes that a value, or a part of it, is on its way.
func (m *meter) move(bytes int) {
	if bytes > quickPayload {
		m.largest = max(m.largest, bytes)
		m.slow()
	}
}

// roughNow returns the time during a call that is timed. A small call takes its start for that.
func (m *meter) roughNow() time.Duration {
	if m.largest > 0 {
		return now()
	}
	return m.began
}

func (m *meter) end() {
	m.largest = 0
	if m.began == 0 {
		m.untimed--
	} else if m.last, m.began, m.untimed = now()-m.began, 0, 0; m.last < quickCall {
		m.untimed = untimedCalls
	}
	m.Time += m.last
}
