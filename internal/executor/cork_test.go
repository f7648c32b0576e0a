package executor

import (
	"testing"
	"time"

	"github.com/copse/copse/internal/link"
	"github.com/copse/copse/internal/plan"
)

type bottle struct{ log string }

func (b *bottle) Cork()   { b.log += "cork " }
func (b *bottle) Uncork() { b.log += "uncork " }

func TestCorkGoesByWhatFollowedLastTime(t *testing.T) {
	const peer = 3
	vote, other := &plan.Plan{Sends: []plan.Op{{Peer: peer}}}, &plan.Plan{Receives: []plan.Op{{Peer: peer}}}
	var c cork
	for i, turn := range []struct {
		next     *plan.Plan
		nextStep uint64
		late     bool
		want     string
	}{
		{next: vote},
		{next: vote, want: "cork "},
		{next: other, want: "cork uncork "},
		{next: vote},
		{next: vote, late: true, want: "cork "},
		{next: vote, nextStep: 1}, // a vote must never wait for the next step
		{next: vote},
	} {
		var b bottle
		c.before(&b, peer, &link.Header{Signature: 77})
		if c.sent = now() + time.Hour; turn.late {
			c.sent = now() - time.Hour
		}
		if c.next(turn.next, &link.Header{Step: turn.nextStep}); b.log != turn.want {
			t.Errorf("turn %d: got %q, want %q", i, b.log, turn.want)
		}
	}
}
