package wait

import "time"

const (
	// shortSlice is less than Linux gives a thread that computes.
	shortSlice = 600 * time.Microsecond
	// A member's turn on its core takes at most this long, and this for each byte of the call.
	turn, turnPerByte = 20 * time.Microsecond, time.Nanosecond
	// The first backoff is brief, since one long yield may be chance. The longest makes
	// it cheap to find out that the core is still busy.
	minBackoff, maxBackoff = 2 * time.Millisecond, 128 * time.Millisecond
)

// A yieldBackoff makes waits sleep for a while after a slow yield, and for longer while
// yields stay slow. A thread that yields to one that computes loses the core for a whole
// time slice, whereas one that sleeps gets it back as soon as it is woken.
type yieldBackoff struct{ until, length time.Duration }

// yieldLimit is the longest yield that the other members on the core explain, in a
// call of so many bytes.
func yieldLimit(p Place, bytes int) time.Duration {
	others := (p.Members - 1) / p.Cores
	return shortSlice + time.Duration(others)*(turn+time.Duration(bytes)*turnPerByte)
}

// extend takes the times before and after a yield that was longer than its limit.
func (b *yieldBackoff) extend(before, after time.Duration) {
	if before-b.until < b.length {
		b.length = min(4*b.length, maxBackoff)
	} else {
		b.length = minBackoff
	}
	b.until = after + b.length
}
