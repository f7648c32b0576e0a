package commit

import (
	"math"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// Solo returns what stands in for the driver of a task that runs alone: a function
// that answers the task's messages. Each of its groups has one member.
func Solo(peer *wire.Peer) func(*wire.TaskMessage) []*wire.DriverMessage {
	groups := map[string]*Coordinator{}
	return func(message *wire.TaskMessage) (replies []*wire.DriverMessage) {
		switch body := message.Body.(type) {
		case *wire.TaskMessage_Status:
			name := body.Status.Group
			if groups[name] == nil {
				groups[name] = NewCoordinator(&wire.GroupState{Name: name, Rules: &wire.Rules{Size: 1, Min: 1, Max: 1, PatienceMs: math.MaxInt32}})
			}
			groups[name].Hear(peer, body.Status)
			for _, envelope := range groups[name].Ready().Send {
				replies = append(replies, &wire.DriverMessage{Body: &wire.DriverMessage_Directive{Directive: envelope.Directive}})
			}
		case *wire.TaskMessage_Outcome:
			ack := &wire.OutcomeAck{}
			for name, group := range groups {
				group.Remove(peer.Incarnation, body.Outcome.Departure)
				if group.Retired(body.Outcome.Departure.Why() == topology.Finished) {
					ack.Retired = append(ack.Retired, name)
				}
			}
			replies = append(replies, &wire.DriverMessage{Body: &wire.DriverMessage_OutcomeAck{OutcomeAck: ack}})
		}
		return replies
	}
}
