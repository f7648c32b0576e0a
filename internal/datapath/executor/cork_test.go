package executor

import (
	"testing"
	"time"

	"github.com/copse/copse/internal/datapath/link"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/datapath/wait"
)

type corkLog struct{ log string }

func (b *corkLog) Cork()   { b.log += "cork " }
func (b *corkLog) Uncork() { b.log += "uncork " }

func TestCorkGoesByWhatHasFollowed(t *testing.T) {
	const peer = 3
	vote, other := &plan.Plan{Sends: []plan.Op{{Peer: peer}}}, &plan.Plan{Receives: []plan.Op{{Peer: peer}}}
	var c cork
	for i, turn := range []struct {
		times    int
		next     *plan.Plan
		nextStep uint64
		late     bool
		want     string
	}{
		{times: 100, next: vote, nextStep: 1}, // a vote must never wait for the next step
		{times: 100, next: vote, late: true},
		{times: streakFactor, next: vote},
		{times: 3, next: vote, want: "cork "},
		{times: 1, next: other, want: "cork uncork "},
		{times: streakFactor, next: vote},
		{times: 1, next: vote, late: true, want: "cork "},
		{times: streakFactor * streakFactor, next: vote},
		{times: 1, next: vote, want: "cork "},
	} {
		for range turn.times {
			var b corkLog
			c.before(&b, peer, &link.Header{})
			if c.sent = wait.Now() + time.Hour; turn.late {
				c.sent = wait.Now() - time.Hour
			}
			if c.next(turn.next, &link.Header{Step: turn.nextStep}); b.log != turn.want {
				t.Fatalf("turn %d: got %q, want %q", i, b.log, turn.want)
			}
		}
	}
}
