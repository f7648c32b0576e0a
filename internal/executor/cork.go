package executor

import (
	"time"

	"github.com/copse/copse/internal/link"
	"github.com/copse/copse/internal/plan"
)

// promptly is less than a packet costs.
const promptly = 3 * time.Microsecond

// A cork lets a call's last frame share a packet with the step's next, which is
// most often the vote. Nobody can tell whether a body will end or compute first,
// so it goes by what followed the same call the last time.
type cork struct {
	// prompt holds the signatures of such calls.
	prompt [16]uint64

	// The last call ended with a frame on this link, unless it is nil.
	link   link.Corker
	peer   int
	header link.Header
	sent   time.Duration
	corked bool
}

func (c *cork) slot(h *link.Header) *uint64 { return &c.prompt[h.Signature%uint64(len(c.prompt))] }

// before precedes each attempt to send a call's last frame.
func (c *cork) before(l link.Corker, peer int, h *link.Header) {
	c.link, c.peer, c.header, c.corked = l, peer, *h, *c.slot(h) == h.Signature
	if c.corked {
		l.Cork()
	}
}

// next learns from the call that follows, and frees a frame that it leaves waiting.
func (c *cork) next(p *plan.Plan, h *link.Header) {
	joins := len(p.Sends) > 0 && p.Sends[0].Peer == c.peer && p.Sends[0].After == 0
	if slot := c.slot(&c.header); joins && h.Step == c.header.Step && now()-c.sent < promptly {
		*slot = c.header.Signature
	} else if c.corked {
		*slot = 0
	}
	if c.corked && !joins {
		c.link.Uncork()
	}
	c.link = nil
}
