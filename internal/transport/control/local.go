package control

import (
	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/protocol/wire"
)

// Local returns the Client of a task that has no driver. The answers to its
// messages come from a function in its own process.
func Local(job uint64, answer func(*wire.TaskMessage) []*wire.DriverMessage, log zerolog.Logger) *Client {
	c, open := newClient(log)
	c.job = job
	c.running.Go(func() {
		c.outbox.Drain(open, func(message *wire.TaskMessage) error {
			for _, reply := range answer(message) {
				c.receive(reply)
			}
			return nil
		})
	})
	return c
}
