package control

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/protocol/wire"
)

// A Listener is a seat's end of a Client. Its methods must not block.
type Listener interface {
	// Hear takes in a directive for the seat.
	Hear(d *wire.Directive)
	// Disconnected says that the stream to the driver has broken.
	Disconnected()
	// Reconnected says that a new stream begins, on which the seat must Post its status again.
	Reconnected()
}

// A Client is a task's line to its driver. On every new stream it says again the
// latest that the task has said.
type Client struct {
	log      zerolog.Logger
	outbox   *Mailbox[*wire.TaskMessage]
	stop     context.CancelFunc
	running  sync.WaitGroup
	welcomed chan struct{} // closed by the first welcome
	ack      chan *wire.OutcomeAck

	mu        sync.Mutex
	listeners map[uint64]Listener
	progress  *wire.Progress
	outcome   *wire.Outcome
	outage    outage
	job       uint64
	// requeueing: the seats have yet to post their statuses on a new stream.
	requeueing bool
}

func newClient(log zerolog.Logger) (*Client, context.Context) {
	ctx, stop := context.WithCancel(context.Background())
	return &Client{
		log: log, stop: stop, outbox: NewMailbox[*wire.TaskMessage](),
		welcomed: make(chan struct{}), ack: make(chan *wire.OutcomeAck, 1),
		listeners: map[uint64]Listener{},
	}, ctx
}

// JobID returns a number that is the same for all tasks of this start of the job,
// and differs from that of any other start.
func (c *Client) JobID() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.job
}

// Attach starts to pass a seat's directives to l.
func (c *Client) Attach(seat uint64, l Listener) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners[seat] = l
}

// Detach forgets a seat.
func (c *Client) Detach(seat uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.listeners, seat)
}

// Post sends a seat's status. It does not block.
func (c *Client) Post(status *wire.Status) {
	c.mu.Lock() // so that it cannot come before a hello
	defer c.mu.Unlock()
	c.outbox.Put(Topic{Seat, status.Seat}, &wire.TaskMessage{Body: &wire.TaskMessage_Status{Status: status}})
}

// Report sends the task's progress. It does not block.
func (c *Client) Report(progress *wire.Progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress = progress
	c.queueProgress()
}

func (c *Client) queueProgress() {
	if c.progress != nil {
		c.outbox.Put(Topic{Kind: Progress}, &wire.TaskMessage{Body: &wire.TaskMessage_Progress{Progress: c.progress}})
	}
}

func (c *Client) queueOutcome() {
	if c.outcome != nil && !c.requeueing {
		c.outbox.Put(Topic{Kind: Outcome}, &wire.TaskMessage{Body: &wire.TaskMessage_Outcome{Outcome: c.outcome}})
	}
}

// requeue starts a stream. The outcome comes last, because it ends the seats,
// and their reports must be in by then.
func (c *Client) requeue(hello *wire.Peer) {
	c.mu.Lock()
	c.outbox.take()
	hello.Job, c.requeueing = c.job, true
	c.outbox.Put(Topic{Kind: Hello}, &wire.TaskMessage{Body: &wire.TaskMessage_Hello{Hello: hello}})
	listeners := slices.Collect(maps.Values(c.listeners))
	c.mu.Unlock()
	for _, l := range listeners {
		l.Reconnected()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requeueing = false
	c.queueProgress()
	c.queueOutcome()
}

// ReportOutcome reports the task's outcome.
func (c *Client) ReportOutcome(outcome *wire.Outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outcome = outcome
	c.queueOutcome()
}

// AwaitOutcomeAck waits until the driver has stored the outcome.
func (c *Client) AwaitOutcomeAck(ctx context.Context, patience time.Duration) (*wire.OutcomeAck, error) {
	return await(ctx, c, c.ack, time.Now(), patience)
}

// Close ends the line.
func (c *Client) Close() {
	c.stop()
	c.running.Wait()
}

// receive takes in the messages that need no stream to answer them on.
func (c *Client) receive(message *wire.DriverMessage) {
	switch body := message.Body.(type) {
	case *wire.DriverMessage_Welcome:
		c.endOutage(body.Welcome)
	case *wire.DriverMessage_Directive:
		c.mu.Lock()
		l := c.listeners[body.Directive.GetSeat()]
		c.mu.Unlock()
		if l != nil {
			l.Hear(body.Directive)
		}
	case *wire.DriverMessage_OutcomeAck:
		select {
		case c.ack <- body.OutcomeAck:
		default: // a repeat, after a reconnect
		}
	}
}
