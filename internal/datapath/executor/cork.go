package executor

import (
	"time"

	"github.com/copse/copse/internal/datapath/link"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/datapath/wait"
)

const (
	// promptly is a delay that is shorter than the time to send a packet.
	promptly = 3 * time.Microsecond
	// harmless is a delay that an interrupt or another task's turn may cause.
	harmless = 200 * time.Microsecond
	// A wrong guess can cost as much as thousands of right ones save, so each one
	// multiplies the streak that corking needs by this.
	streakFactor = 8
)

// A cork lets a call's last frame share a packet with the step's next, which is
// most often the vote. Nobody can tell whether a body will end or compute first,
// so it goes by what has followed the same call so far.
type cork struct {
	histories [16]history

	// The last call ended with a frame on this link, unless it is nil.
	link   link.Corker
	peer   int
	header link.Header
	sent   time.Duration
	corked bool
}

// A history is what has followed one call so far.
type history struct {
	signature uint64
	// streak counts the times in a row that another frame followed at once.
	streak, needed int
}

func (c *cork) history() *history {
	h := &c.histories[c.header.Signature%uint64(len(c.histories))]
	if h.signature != c.header.Signature || h.needed == 0 {
		*h = history{signature: c.header.Signature, needed: max(h.needed, streakFactor)}
	}
	return h
}

// before must precede each attempt to send a call's last frame.
func (c *cork) before(l link.Corker, peer int, header *link.Header) {
	c.link, c.peer, c.header = l, peer, *header
	h := c.history()
	c.corked = h.streak >= h.needed
	if c.corked {
		l.Cork()
	}
}

// next learns from the call that follows, and flushes a corked frame that no other will follow.
func (c *cork) next(p *plan.Plan, header *link.Header) {
	joins := len(p.Sends) > 0 && p.Sends[0].Peer == c.peer && p.Sends[0].After == 0
	switch h, delay := c.history(), wait.Now()-c.sent; {
	case joins && header.Step == c.header.Step && delay < promptly:
		h.streak++
	case c.corked && delay > harmless:
		h.streak, h.needed = 0, streakFactor*h.needed
	default:
		h.streak = 0
	}
	if c.corked && !joins {
		c.link.Uncork()
	}
	c.link = nil
}
