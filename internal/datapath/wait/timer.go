package wait

import "time"

var epoch = time.Now()

// Now reads only the monotonic clock, which is cheaper than time.Now.
func Now() time.Duration { return time.Since(epoch) }

// Reading the clock twice would slow the quickest calls by a tenth. So after one
// such call, the next few are taken to last as long, unless they come to move
// much data, or to wait for longer than a spin.
const (
	quickCall    = 2 * time.Microsecond
	quickPayload = 8 << 10
	untimedCalls = 30 // the period is prime, so that a program's loop does not always have the same call timed
)

// A Timer estimates how long calls take.
type Timer struct {
	began   time.Duration // zero while the call is not timed
	last    time.Duration // how long the last timed call took
	untimed int           // calls left
	largest int           // of the call's values, in bytes, if that is over quickPayload
}

// BeginCall starts a call.
func (t *Timer) BeginCall() {
	if t.untimed == 0 {
		t.began = Now()
	}
}

// MustTime has the rest of the call timed, since it may be slow.
func (t *Timer) MustTime() {
	if t.began == 0 {
		t.began = Now()
	}
}

// NoteValue takes the size of a value that the call moves.
func (t *Timer) NoteValue(bytes int) {
	if bytes > quickPayload {
		t.noteLarge(bytes)
	}
}

// noteLarge is not inlined, so that NoteValue can be.
//
//go:noinline
func (t *Timer) noteLarge(bytes int) {
	t.largest = max(t.largest, bytes)
	t.MustTime()
}

// roughNow returns the time during a call that is timed. For a small call, its start is near enough.
func (t *Timer) roughNow() time.Duration {
	if t.largest > 0 {
		return Now()
	}
	return t.began
}

// EndCall returns how long the call took, or is taken to have.
func (t *Timer) EndCall() time.Duration {
	t.largest = 0
	if t.began == 0 {
		t.untimed--
		return t.last
	}
	t.last, t.began, t.untimed = Now()-t.began, 0, 0
	if t.last < quickCall {
		t.untimed = untimedCalls
	}
	return t.last
}
