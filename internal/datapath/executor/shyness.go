package executor

import "time"

const (
	// shortSlice is less than Linux gives a thread that computes.
	shortSlice = 600 * time.Microsecond
	// A member's turn on its core takes at most this long, and this for each byte of the call.
	turn, turnPerByte = 20 * time.Microsecond, time.Nanosecond
	// The first spell is brief, since one long yield may be chance. The longest makes
	// it cheap to find out that the core is still busy.
	firstSpell, longestSpell = 2 * time.Millisecond, 250 * time.Millisecond
)

// A thread that yields to one that computes loses the core for a whole time slice,
// while one that sleeps gets it back as soon as it is woken. So after a long yield
// a waiter is shy of yielding for a spell, which grows while that keeps happening.
type shyness struct{ until, spell time.Duration }

// yieldLimit is the longest yield that the other members on the core explain, in a
// call of so many bytes.
func yieldLimit(p Place, bytes int) time.Duration {
	if p.Members <= p.Cores {
		return shortSlice
	}
	others := (p.Members - 1) / p.Cores
	return shortSlice + time.Duration(others)*(turn+time.Duration(bytes)*turnPerByte)
}

// note takes the times before and after a yield that was longer than its limit.
func (s *shyness) note(before, after time.Duration) {
	if before-s.until < s.spell {
		s.spell = min(4*s.spell, longestSpell)
	} else {
		s.spell = firstSpell
	}
	s.until = after + s.spell
}
