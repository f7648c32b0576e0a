package executor

import (
	"time"

	"github.com/copse/copse/internal/datapath/link"
	"github.com/copse/copse/internal/datapath/plan"
)

const (
	// promptly is less than a packet costs.
	promptly = 3 * time.Microsecond
	// harmless is a delay that an interrupt or another task's turn may cause.
	harmless = 200 * time.Microsecond
	// A wrong guess can cost as much as thousands of right ones save, so each makes
	// the streak that it takes this many times longer.
	caution = 8
)

// A cork lets a call's last frame share a packet with the step's next, which is
// most often the vote. Nobody can tell whether a body will end or compute first,
// so it goes by what has followed the same call so far.
type cork struct {
	habits [16]habit

	// The last call ended with a frame on this link, unless it is nil.
	link   link.Corker
	peer   int
	header link.Header
	sent   time.Duration
	corked bool
}

// A habit is what is known of one call.
type habit struct {
	signature uint64
	// streak counts the times in a row that another frame followed at once.
	streak, needed int
}

func (c *cork) habit() *habit {
	h := &c.habits[c.header.Signature%uint64(len(c.habits))]
	if h.signature != c.header.Signature || h.needed == 0 {
		*h = habit{signature: c.header.Signature, needed: max(h.needed, caution)}
	}
	return h
}

// before precedes each attempt to send a call's last frame.
func (c *cork) before(l link.Corker, peer int, header *link.Header) {
	c.link, c.peer, c.header = l, peer, *header
	h := c.habit()
	if c.corked = h.streak >= h.needed; c.corked {
		l.Cork()
	}
}

// next learns from the call that follows, and frees a frame that it leaves waiting.
func (c *cork) next(p *plan.Plan, header *link.Header) {
	joins := len(p.Sends) > 0 && p.Sends[0].Peer == c.peer && p.Sends[0].After == 0
	switch h, delay := c.habit(), now()-c.sent; {
	case joins && header.Step == c.header.Step && delay < promptly:
		h.streak++
	case c.corked && delay > harmless:
		h.streak, h.needed = 0, caution*h.needed
	default:
		h.streak = 0
	}
	if c.corked && !joins {
		c.link.Uncork()
	}
	c.link = nil
}
