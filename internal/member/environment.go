package member

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/copse/copse/internal/datapath/executor"
	"github.com/copse/copse/internal/datapath/link"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/datapath/wait"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/transport/control"
	"github.com/copse/copse/topology"
)

// A member does all its I/O through these interfaces, so that the simulator can run it.

// Control is a task's stream to its driver. A *control.Client is one.
type Control interface {
	// Attach starts to pass a seat's directives to l, and Detach stops that.
	Attach(seat uint64, l Listener)
	Detach(seat uint64)
	// Post sends a status. It does not block.
	Post(status *wire.Status)
	// Connected reports whether the driver is within reach, as far as is known.
	Connected() bool
	// Await receives from news. It gives a *control.LostError once the driver has been out
	// of reach for the patience, counted from the start of the need at the earliest.
	Await(ctx context.Context, news <-chan struct{}, need time.Time, patience time.Duration) error
}

// A Listener is a member as its Control sees it.
type Listener = control.Listener

// A Network is where a task's members get their links.
type Network interface {
	// Peer says who the task is, and how to reach it.
	Peer() *wire.Peer
	// NewLinks starts to accept links for a new seat. They call reportWait with the
	// ranks that a call has long been waiting for, and with nil when that wait is over.
	NewLinks(reportWait func(ranks []int)) Links
}

// Links run one member's plans, in one version at a time. Only Shut, Suspend, Offer
// and Fetch may be called during another method.
type Links interface {
	// Seat returns the number by which other members reach these links.
	Seat() uint64
	// Begin turns to a version. It frees the links of the last, except for those that it can keep.
	Begin(version *wire.Version, rank int, place wait.Place)
	// Run carries out a plan, and Totals says what all runs have done.
	Run(ctx context.Context, p *plan.Plan, call *executor.Call) error
	Totals() executor.Totals
	// Shut ends the links of every version up to the given one, and so any Run on them.
	Shut(version uint64)
	// Suspend ends any Run of a version too, but leaves its links for Begin to keep. Unless it is
	// called with decided set within link.SuspensionLimit, they are then shut.
	Suspend(version uint64, decided bool)
	// Offer makes a blob the one that other members get when they fetch from this seat.
	Offer(blob []byte)
	// Fetch gets a seat's blob in the background, and then calls done, with nil if it has failed.
	Fetch(source *wire.Seat, done func(blob []byte)) (cancel func())
	// Close frees all links, and accepts no more. Every Fetch must be done or cancelled.
	Close()
}

// A Clock tells the time, and makes contexts that end by it.
type Clock interface {
	Now() time.Time
	WithDeadline(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc)
}

// SystemClock is the Clock of a real task.
type SystemClock struct{}

// Now returns time.Now.
func (SystemClock) Now() time.Time { return time.Now() }

// WithDeadline is context.WithDeadline.
func (SystemClock) WithDeadline(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	return context.WithDeadline(parent, deadline)
}

// An Endpoint is the Network of a real task.
type Endpoint struct {
	*link.Endpoint
	peer *wire.Peer
}

// Listen opens the endpoint of the task with that id.
func Listen(id string, c link.Config) (*Endpoint, error) {
	c.MaxRanks = topology.MaxMembers
	e, err := link.Listen(c)
	if err != nil {
		return nil, err
	}
	a := e.Address()
	return &Endpoint{e, &wire.Peer{
		Id: id, Incarnation: c.Incarnation, Cores: uint32(wait.Cores()), FirstCore: uint32(wait.FirstCore()),
		Host: a.Host, Address: a.TCP, LocalAddress: a.Local, Plaintext: a.Plaintext, AlwaysEncrypted: a.AlwaysEncrypted,
	}}, nil
}

// Peer says who the task is, and how to reach it.
func (e *Endpoint) Peer() *wire.Peer { return e.peer }

// NewLinks starts to accept links for a new seat.
func (e *Endpoint) NewLinks(reportWait func(ranks []int)) Links {
	seat := rand.Uint64()
	mesh := e.NewMesh(seat)
	return &meshLinks{executor.New(mesh, wait.New(mesh, reportWait)), mesh, seat}
}

type meshLinks struct {
	*executor.Executor
	mesh *link.Mesh
	seat uint64
}

func (l *meshLinks) Seat() uint64        { return l.seat }
func (l *meshLinks) Shut(version uint64) { l.mesh.Shut(version) }
func (l *meshLinks) Close()              { l.mesh.Close() }
func (l *meshLinks) Offer(blob []byte)   { l.mesh.Offer(blob) }

func (l *meshLinks) Suspend(version uint64, decided bool) { l.mesh.Suspend(version, decided) }

func (l *meshLinks) Fetch(source *wire.Seat, done func([]byte)) func() {
	return l.mesh.Fetch(linkSeat(source), wire.MaxMessage, done)
}

func (l *meshLinks) Begin(version *wire.Version, rank int, place wait.Place) {
	seats := make([]link.Seat, len(version.Seats))
	for i, s := range version.Seats {
		seats[i] = linkSeat(s)
	}
	l.mesh.Begin(version.Number, seats, rank)
	l.Executor.Begin(place)
}

func linkSeat(s *wire.Seat) link.Seat {
	p := s.GetPeer()
	return link.Seat{Number: s.Number, Address: link.Address{
		Host: p.GetHost(), TCP: p.GetAddress(), Local: p.GetLocalAddress(), Plaintext: p.GetPlaintext(), AlwaysEncrypted: p.GetAlwaysEncrypted(),
	}}
}

func (g *Group) now() time.Time { return g.config.Clock.Now() }

func (g *Group) withTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return g.config.Clock.WithDeadline(ctx, g.now().Add(limit))
}
