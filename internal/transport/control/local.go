package control

import (
	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/protocol/commit"
	"github.com/copse/copse/internal/protocol/wire"
)

// Alone returns the Client of a task that has no driver. Its groups, each of
// one member, have their coordinators in the task's own process.
func Alone(peer *wire.Peer, log zerolog.Logger) *Client {
	c, open := newClient(log)
	c.job = peer.Incarnation
	groups := map[string]*commit.Coordinator{}
	handle := func(message *wire.TaskMessage) error { //nolint:unparam // Drain takes a send that may fail
		if status := message.GetStatus(); status != nil {
			group := groups[status.Group]
			if group == nil {
				rules := &wire.Rules{Size: 1, Min: 1, Max: 1, PatienceMs: DefaultPatience.Milliseconds()}
				group = commit.NewCoordinator(&wire.GroupState{Name: status.Group, Rules: rules})
				groups[status.Group] = group
			}
			group.Hear(peer, status)
			for _, envelope := range group.Ready().Send {
				c.deliver(envelope.Directive)
			}
			return nil
		}
		if message.GetOutcome() == nil {
			return nil
		}
		farewell := &wire.Farewell{}
		for name, group := range groups {
			if group.Remove(peer.Incarnation, message.GetOutcome().Departure); group.Retired() {
				farewell.Retired = append(farewell.Retired, name)
			}
		}
		c.part(farewell)
		return nil
	}
	c.running.Go(func() { c.outbox.Drain(open, handle) })
	return c
}
