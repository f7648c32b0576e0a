package commit

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
)

// A version, or the news of a mass join or loss, grows with the group, so sending it to
// every member would make the driver's output quadratic. It goes down a tree instead, as
// a blob. The coordinator sends the blob to a few members. Each member that is known to
// hold it then becomes the source for a few more, which fetch it. So the tree has only
// members that were alive a moment ago, and a source that fails holds up only its own
// children, to whom the coordinator then sends the blob itself.
//
// To the rest of the protocol, all this is only a directive that arrives late.

// Spreading says which directives go down a tree.
type Spreading struct {
	// FanOut is how many members get a blob from the coordinator, and from each member.
	FanOut int
	// Above is the size in bytes up to which the coordinator sends to every member itself.
	// A kept value does not count, since it does not grow with the group.
	Above int
}

// transferTime is how long a member has to get a blob, before the tree does without that transfer.
const transferTime = 2 * time.Second

// An audience is the members that need the same content.
type audience int

const (
	needsNews audience = iota
	needsAmendment
	needsVersion
	audiences
)

// A spread is the way of one content to its audience.
type spread struct {
	content *wire.Directive
	blob    *Blob // nil if the content is small
	// queue holds the deliveries that lack a source, among some that have moved on.
	queue []*delivery
	// sources has a holder once for each member that it may yet serve, and direct
	// counts the members that the coordinator may.
	sources []*seat
	direct  int
	// inTransit counts the deliveries that are fetching or sent.
	inTransit int
}

// A delivery is the way of a blob to one member.
type delivery struct {
	*spread
	to     *seat
	stage  stage
	source *wire.Seat    // while fetching
	since  time.Duration // when the stage began
}

type stage int

const (
	queued stage = iota
	fetching
	sent
	// unconfirmed: it was sent so long ago that the tree does not wait for it.
	unconfirmed
	delivered
	cancelled
)

func (d *delivery) isInTransit() bool { return d.stage == fetching || d.stage == sent }

// isHeldUp reports whether a member lacks its directive through no fault of its own.
func (s *seat) isHeldUp() bool { return s.delivery != nil && s.delivery.stage <= fetching }

func (c *Coordinator) setStage(d *delivery, to stage) {
	if d.isInTransit() {
		d.inTransit--
	}
	d.stage, d.since = to, c.now
	if d.isInTransit() {
		d.inTransit++
	}
}

// sendPosition sends a member the coordinator's position, or queues it for a source.
func (c *Coordinator) sendPosition(s *seat) {
	sp := c.spreadOf(c.contentFor(s))
	if s.delivery != nil && s.delivery.spread != sp {
		c.cancelDelivery(s)
	}
	if sp.blob != nil && s.delivery == nil {
		s.delivery = &delivery{spread: sp, to: s}
		if s.fetchTimedOut { // waiting for it again would slow every cut of a partition
			c.setStage(s.delivery, sent)
		} else {
			sp.queue = append(sp.queue, s.delivery)
		}
		c.noteReceipt(s)
	}
	if s.delivery == nil {
		c.send(s, withContent(c.header(s), sp.content))
	} else if s.delivery.stage != queued {
		c.sendBlobRef(s.delivery)
	}
}

// spreadOf returns an audience's spread, which starts anew if the content has changed.
func (c *Coordinator) spreadOf(a audience, content *wire.Directive) *spread {
	if old := c.spreads[a]; old != nil && isSameContent(old.content, content) {
		return old
	}
	sp := &spread{content: content}
	if len(c.members) > c.Spreading.FanOut && proto.Size(content)-len(content.Decision.GetCommit().GetValue()) > c.Spreading.Above {
		sp.blob = newBlob(content)
	}
	for _, s := range c.members {
		if d := s.delivery; d != nil && d.spread == c.spreads[a] && d.stage != delivered {
			c.markStale(s)
		}
	}
	c.spreads[a] = sp
	return sp
}

// isSameContent relies on messages being replaced rather than changed, and on arrivals only growing.
func isSameContent(a, b *wire.Directive) bool {
	return a.Number == b.Number && a.Version == b.Version && a.Amendment == b.Amendment && a.Decision == b.Decision && len(a.Arrivals) == len(b.Arrivals)
}

func (c *Coordinator) sendBlobRef(d *delivery) {
	directive := c.header(d.to)
	directive.Blob = &wire.BlobRef{Digest: d.blob.Digest}
	if d.stage == fetching {
		directive.Blob.Source = d.source
	} else if d.stage != delivered {
		directive.Blob.Data = d.blob.Data
	}
	c.send(d.to, directive)
}

// noteReceipt acts on what a member's status says of the blob that is due to it.
func (c *Coordinator) noteReceipt(s *seat) {
	s.fetchTimedOut = s.fetchTimedOut && !s.status.GetEntered()
	switch d := s.delivery; {
	case d == nil:
	case s.status.HeldBlob == d.blob.Digest && d.stage != delivered:
		if d.stage == queued {
			c.markStale(s) // it has yet to hear the rest of the directive
		}
		c.setStage(d, delivered)
		for range min(c.Spreading.FanOut, len(c.members)-len(d.sources)) {
			d.sources = append(d.sources, s)
		}
	case s.status.MissedBlob == d.blob.Digest && d.stage != sent && d.stage != unconfirmed:
		c.sendDirectly(d)
	}
}

func (c *Coordinator) sendDirectly(d *delivery) {
	c.setStage(d, sent)
	c.markStale(d.to)
}

// cancelDelivery follows a member's loss of its stream or its seat, or a change of content.
func (c *Coordinator) cancelDelivery(s *seat) {
	if s.delivery != nil {
		c.setStage(s.delivery, cancelled)
		s.delivery = nil
	}
}

// assignSources gives queued members a source, for as long as there are any. If no
// transfer is under way that could bring more, the coordinator starts the tree anew.
func (c *Coordinator) assignSources(sp *spread) {
	for ; len(sp.queue) > 0; sp.queue = sp.queue[1:] {
		d := sp.queue[0]
		if d.stage != queued {
			continue
		}
		source := sp.takeSource()
		if source == nil && sp.inTransit == 0 {
			sp.direct = c.Spreading.FanOut
		}
		switch {
		case source != nil:
			d.source = source.Seat
			c.setStage(d, fetching)
		case sp.direct > 0:
			sp.direct--
			c.setStage(d, sent)
		default:
			return
		}
		c.sendBlobRef(d)
	}
}

func (sp *spread) takeSource() *seat {
	for len(sp.sources) > 0 {
		s := sp.sources[0]
		sp.sources = sp.sources[1:]
		if d := s.delivery; d != nil && d.spread == sp && d.stage == delivered {
			return s
		}
	}
	return nil
}

// tickSpreads gives up on the transfers that take too long.
func (c *Coordinator) tickSpreads() {
	for _, s := range c.members {
		switch d := s.delivery; {
		case d == nil || c.now-d.since < transferTime+c.outlook.Lag:
		case d.stage == fetching:
			s.fetchTimedOut = true
			c.sendDirectly(d)
		case d.stage == sent:
			c.setStage(d, unconfirmed)
		}
	}
}

// isSpreading reports whether a blob is on its way.
func (c *Coordinator) isSpreading() bool {
	for _, sp := range c.spreads {
		if sp != nil && (sp.inTransit > 0 || len(sp.queue) > 0) {
			return true
		}
	}
	return false
}
