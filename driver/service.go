package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/commit"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/transport/control"
	"github.com/copse/copse/topology"
)

// maxBacklog bounds the messages that wait for one task. Only a task that goes
// on asking for seats, and never reads the answers, comes near it.
const maxBacklog = 4 * MaxGroups

// A service is a Driver as its tasks and launchers see it.
type service Driver

// A session is a run's current stream.
type session struct {
	outbox *control.Mailbox[*wire.DriverMessage]
	drop   context.CancelFunc
}

func (s *session) post(l letter) {
	if s.outbox.Put(l.topic, l.message) > maxBacklog {
		s.drop()
	}
}

type taskStream = connect.BidiStream[wire.TaskMessage, wire.DriverMessage]

// Attach serves a task's stream.
func (v *service) Attach(ctx context.Context, stream *taskStream) error {
	d := (*Driver)(v)
	first, err := stream.Receive()
	if err != nil {
		return err
	}
	peer := first.GetHello()
	if err := text.CheckName("task's id", peer.GetId()); err != nil {
		return connect.NewError(connect.CodeInvalidArgument, err)
	}
	ctx, drop := context.WithCancel(ctx)
	s := &session{outbox: control.NewMailbox[*wire.DriverMessage](), drop: drop}
	r := d.begin(s, peer)

	var sender sync.WaitGroup
	sender.Go(func() { s.outbox.Drain(ctx, stream.Send) })
	for ctx.Err() == nil {
		message, err := stream.Receive()
		if err != nil {
			break
		}
		d.hear(s, r, message)
	}
	drop()
	d.finish(s, r)
	sender.Wait()
	return nil
}

func (d *Driver) hear(s *session, r *run, message *wire.TaskMessage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sessions[r.Peer.Incarnation] != s {
		return
	}
	// Progress comes from every task every second, and can wait for the next tick.
	if d.job.hear(r, message); message.GetProgress() == nil {
		d.stir()
	}
	d.collect()
}

func (d *Driver) begin(s *session, peer *wire.Peer) (r *run) {
	d.tell(func(j *job) {
		if earlier := d.sessions[peer.Incarnation]; earlier != nil {
			earlier.drop()
		}
		d.sessions[peer.Incarnation] = s
		// A task that another command brings back takes its old place among the ranks.
		peer.Position = cmp.Or(d.positions[peer.Id], peer.Position)
		if peer.Position != 0 {
			d.positions[peer.Id] = peer.Position
		}
		r = j.greet(peer)
		d.watch(r)
	})
	return r
}

func (d *Driver) finish(s *session, r *run) {
	d.tell(func(j *job) {
		if incarnation := r.Peer.Incarnation; d.sessions[incarnation] == s {
			delete(d.sessions, incarnation)
			j.disconnect(r)
			d.probe(r)
		}
	})
}

func (d *Driver) watch(r *run) {
	if r.Outcome == nil {
		d.gossip.Watch(r.Peer.Incarnation, r.Peer.GossipAddress)
	}
}

// Reserve gives a launcher ids for its tasks.
func (v *service) Reserve(ctx context.Context, request *connect.Request[wire.ReserveRequest]) (*connect.Response[wire.ReserveResponse], error) {
	d, count := (*Driver)(v), request.Msg.Count
	if count > topology.MaxMembers {
		return nil, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("%d tasks are more than the limit, %d", count, topology.MaxMembers))
	}
	var ids []string
	err := d.do(ctx, func(j *job) error {
		ids = j.reserve(int(count))
		return nil
	})
	return connect.NewResponse(&wire.ReserveResponse{Ids: ids}), err
}

// Note adds a launcher's notes to the history, and answers once they are stored.
func (v *service) Note(ctx context.Context, request *connect.Request[wire.NoteRequest]) (*connect.Response[wire.NoteResponse], error) {
	d := (*Driver)(v)
	err := d.do(ctx, func(j *job) error {
		for _, change := range request.Msg.Changes {
			j.hearNote(change)
		}
		return nil
	})
	d.flush()
	return connect.NewResponse(&wire.NoteResponse{}), cmp.Or(err, context.Cause(d.life))
}

// Inject passes a launcher's injected error on to its task.
func (v *service) Inject(_ context.Context, request *connect.Request[wire.InjectRequest]) (*connect.Response[wire.InjectResponse], error) {
	(*Driver)(v).InjectError(request.Msg.Id)
	return connect.NewResponse(&wire.InjectResponse{}), nil
}

// Follow takes in what a launcher means to do, and tells it where the job stands.
func (v *service) Follow(ctx context.Context, stream *connect.BidiStream[wire.Intent, wire.Standing]) error {
	d := (*Driver)(v)
	d.tell(func(*job) { d.followers++ })
	defer d.tell(func(*job) { d.followers-- })
	ctx, hangUp := context.WithCancel(ctx)
	var teller sync.WaitGroup
	teller.Go(func() { _ = d.tellStandings(ctx, stream.Send) }) // if a send fails, so does Receive
	defer teller.Wait()
	defer hangUp()

	var last *wire.Intent
	defer func() { d.tell(func(j *job) { j.forgetIntent(last) }) }()
	for {
		intent, err := stream.Receive()
		if err != nil {
			return nil
		}
		last = intent
		d.tell(func(j *job) { j.hearIntent(intent) })
	}
}

func (d *Driver) tellStandings(ctx context.Context, send func(*wire.Standing) error) error {
	var told *wire.Standing
	for {
		if standing := d.standing(); !proto.Equal(standing, told) {
			if err := send(standing); err != nil {
				return err
			}
			told = standing
		}
		// The end of the job must not wait for a tick: a restart would be in vain.
		tick, cancel := context.WithTimeout(ctx, commit.TickInterval)
		err := d.await(tick, func() bool { return d.job.ended() != told.Over })
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}
