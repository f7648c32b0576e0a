// Package remote stands in, for a launcher, for a driver in another process. It tells
// that driver what the launcher means to start, and follows the job's standing.
package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/launch/registry"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/transport/control"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/handshake"
	"github.com/copse/copse/internal/transport/network"
	"github.com/copse/copse/topology"
)

const (
	// retryPause separates attempts to reach the driver.
	retryPause = 100 * time.Millisecond
	// quietWait is how long a driver may take to come up before that is logged.
	quietWait = 3 * time.Second
	// askTime bounds a question, during which the launcher does nothing else.
	askTime = time.Second
)

// Config says which job a launcher adds tasks to, and how.
type Config struct {
	Job  registry.Job
	Link string
	// Stays makes Wait return the job's outcome, whatever became of this launcher's
	// tasks. A scheduler might otherwise take one node's end for the job's.
	Stays bool
	// Patience is how long it then waits for a driver that is out of reach.
	Patience time.Duration
	Log      zerolog.Logger
}

// A Driver is a launch.Driver.
type Driver struct {
	config    Config
	conn      *control.Conn
	stop      context.CancelFunc
	following sync.WaitGroup
	// news is signalled when the standing changes, and resolved when the intent does.
	news, resolved chan struct{}
	notes          *notebook

	mu       sync.Mutex
	standing *wire.Standing // nil while the driver is out of reach
	intent   *wire.Intent
	// address is where tasks reach the driver.
	address    string
	onLoopback bool // this launcher's connection is
}

// Dial returns once the driver has answered. Until its name resolves and it
// listens, Dial tries again for as long as ctx lasts.
func Dial(ctx context.Context, c Config) (*Driver, error) {
	job := c.Job
	keys, err := handshake.DeriveKeys(job.Secret, job.Name)
	if err = errors.Join(err, network.CheckAddress(job.Address)); err != nil {
		return nil, err
	}
	d := &Driver{
		config: c, news: make(chan struct{}, 1), resolved: make(chan struct{}, 1),
		intent: &wire.Intent{Restarts: map[string]uint32{}}, address: job.Address, notes: newNotebook(),
	}
	d.conn = control.NewConn(func(ctx context.Context) (net.Conn, error) {
		conn, err := control.Open(ctx, job.Address, keys.Control)
		if err == nil {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.onLoopback = network.AddrOf(conn.LocalAddr()).Addr().IsLoopback()
		}
		return conn, err
	})
	open, stop := context.WithCancel(context.Background())
	d.stop = stop
	stopped := make(chan error, 1)
	d.following.Go(func() { stopped <- d.keepFollowing(open) })
	d.following.Go(func() { d.notes.deliver(open, d.conn) })
	select {
	case <-d.news:
		return d, nil
	case err = <-stopped:
		if d.Over() {
			return d, nil
		}
	case <-ctx.Done():
		stop()
		err = <-stopped
	}
	d.Close()
	return nil, fmt.Errorf("reaching job %q at %s: %w", job.Name, job.Address, err)
}

// keepFollowing returns, once it has no reason to go on, why it last failed.
func (d *Driver) keepFollowing(ctx context.Context) error {
	reached := false
	var cause atomic.Pointer[error] // the timer reads it too
	cause.Store(new(errors.New("no answer")))
	mention := time.AfterFunc(quietWait, func() {
		d.config.Log.Info().Err(*cause.Load()).Msgf("waiting for the driver at %s", d.config.Job.Address)
	})
	defer mention.Stop()
	for {
		err := d.follow(ctx, d.tellIntents, func(standing *wire.Standing) bool {
			reached = true
			mention.Stop()
			d.set(standing)
			return true
		})
		if ctx.Err() == nil {
			cause.Store(&err)
		}
		if d.get() != nil && !d.Over() {
			d.set(nil)
		}
		// Later, a refusal is that of a stranger who has the port for a while.
		if d.Over() || !reached && errors.Is(err, handshake.ErrRefused) || !pause(ctx) {
			return *cause.Load()
		}
	}
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}

// follow passes on the job's standings for as long as hear wants more. A driver
// waits for those who follow it before it exits.
func (d *Driver) follow(ctx context.Context, tell func(context.Context, sender), hear func(*wire.Standing) (more bool)) error {
	ctx, cancel := context.WithCancel(ctx)
	stream := d.conn.Follow(ctx)
	// Receive does not heed the context while the request is open.
	context.AfterFunc(ctx, func() { _ = stream.CloseRequest() })
	var teller sync.WaitGroup
	teller.Go(func() { tell(ctx, stream.Send) }) // if a send fails, Receive tells why
	defer func() {
		cancel()
		teller.Wait()
		_ = stream.CloseResponse()
	}()
	for {
		if standing, err := stream.Receive(); err != nil || !hear(standing) {
			return control.Plain(err)
		}
	}
}

type sender = func(*wire.Intent) error

// onlyAsk opens a stream as nobody.
func onlyAsk(_ context.Context, send sender) { _ = send(&wire.Intent{}) }

func (d *Driver) tellIntents(ctx context.Context, send sender) {
	for {
		d.mu.Lock()
		intent := proto.CloneOf(d.intent)
		d.mu.Unlock()
		if send(intent) != nil {
			return
		}
		select {
		case <-d.resolved:
		case <-ctx.Done():
			return
		}
	}
}

// resolve changes the intent.
func (d *Driver) resolve(change func(*wire.Intent)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(d.intent)
	signal(d.resolved)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// ask returns the standing as it is now, or nil. The one that get returns may be
// a tick old.
func (d *Driver) ask() (now *wire.Standing) {
	ctx, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	_ = d.follow(ctx, onlyAsk, func(standing *wire.Standing) bool {
		now = standing
		return false
	})
	return now
}

func (d *Driver) set(standing *wire.Standing) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A host's own name often resolves to loopback. Tasks that went that way would
	// advertise an address that no other host can reach.
	if d.standing = standing; d.onLoopback {
		d.address = cmp.Or(standing.GetAddress(), d.address)
	}
	// The next stream opens with these, in case it leads to another driver.
	if standing != nil {
		d.intent.Job, d.intent.Stateful = standing.Job, standing.Stateful
	}
	signal(d.news)
}

func (d *Driver) get() *wire.Standing {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.standing
}

// Reserve returns task ids that nobody in the job has had.
func (d *Driver) Reserve(ctx context.Context, count int) ([]string, error) {
	response, err := d.conn.Reserve(ctx, connect.NewRequest(&wire.ReserveRequest{Count: uint32(count)}))
	if err != nil {
		return nil, control.Plain(err)
	}
	return response.Msg.Ids, nil
}

// Close hangs up, once a driver that is within reach has the last notes.
func (d *Driver) Close() {
	if d.get() != nil {
		d.notes.flush(askTime)
	}
	d.stop()
	d.conn.Close()
	d.following.Wait()
}

// TaskEnv returns a task's environment.
func (d *Driver) TaskEnv(id string) (env []string) {
	p := d.notes.begin(id)
	d.resolve(func(i *wire.Intent) {
		i.Name, i.Running = cmp.Or(i.Name, rand.Text()), append(i.Running, id)
		env = environ.ForTask(p, d.config.Job.Name, d.address, d.config.Job.Secret, d.config.Link)
	})
	return env
}

// TaskExited notes how a task last ended. After a failure it waits, briefly, until
// the driver has noticed too: while that counts the dead task as a holder, it
// may offer the last live one as a target for chaos.
func (d *Driver) TaskExited(id string, err error) {
	d.notes.add(id, func(p record.Process) *wire.RunRecord { return p.Exit(err) })
	d.resolve(func(i *wire.Intent) {
		exit := wire.NewDeparture(id, topology.Finished, "")
		if err != nil {
			exit = wire.NewDeparture(id, topology.Died, err.Error())
		}
		i.Running = slices.DeleteFunc(i.Running, func(running string) bool { return running == id })
		i.Exits = append(slices.DeleteFunc(i.Exits, func(earlier *wire.Departure) bool { return earlier.Id == id }), exit)
	})
	if err == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	_ = d.follow(ctx, onlyAsk, func(standing *wire.Standing) bool {
		return slices.Contains(standing.ChaosTargets, id) || slices.Contains(standing.Silent, id)
	})
}

// TaskKilled adds to the run's record.
func (d *Driver) TaskKilled(id, reason string) {
	d.notes.add(id, func(p record.Process) *wire.RunRecord { return p.Event(history.Killed, reason) })
}

// TaskRestarting adds to the record of the run that last exited.
func (d *Driver) TaskRestarting(id string, backoff time.Duration) {
	d.notes.add(id, func(p record.Process) *wire.RunRecord { return p.Restart(backoff) })
}

// RestartsLeft passes that on to the driver.
func (d *Driver) RestartsLeft(id string, n int) {
	d.resolve(func(i *wire.Intent) { i.Restarts[id] = uint32(min(n, math.MaxInt32)) })
}

// Restartable is false if a restart would repeat the task's last failure.
func (d *Driver) Restartable(id string) bool {
	return !slices.Contains(d.ask().GetUnrestartable(), id)
}

// TasksStopping is no news for the driver, whose job may go on without them.
func (d *Driver) TasksStopping() {}

// ScaleOrders has none: only the launcher beside the driver is scaled.
func (d *Driver) ScaleOrders() (start, stop []string) { return nil, nil }

// NoMoreTasks speaks for this launcher alone.
func (d *Driver) NoMoreTasks() { d.resolve(func(i *wire.Intent) { i.Closed = true }) }

// ChaosTargets asks afresh, since an old list might name a group's last holder.
func (d *Driver) ChaosTargets() (ids []string, whyNone string) {
	standing := d.get()
	if len(standing.GetChaosTargets()) > 0 {
		standing = d.ask()
	}
	if standing == nil {
		return nil, "the driver is out of reach"
	}
	return standing.ChaosTargets, standing.NoChaosTarget
}

// InjectError has the driver pass that on to the task.
func (d *Driver) InjectError(id string) {
	ctx, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	if _, err := d.conn.Inject(ctx, connect.NewRequest(&wire.InjectRequest{Id: id})); err != nil {
		d.config.Log.Warn().Str("task", id).Err(control.Plain(err)).Msg("chaos could not inject its error")
	}
}

// Silent asks afresh, since in an old list an id might stand for a task's successor.
func (d *Driver) Silent() []string {
	if len(d.get().GetSilent()) == 0 {
		return nil
	}
	return d.ask().GetSilent()
}

// Standing returns the last that the driver sent. It counts no guests, since this
// launcher has no minimum to count them towards.
func (d *Driver) Standing() launch.Standing {
	last := d.get()
	standing := launch.Standing{Over: last.GetOver(), StopTimes: launch.StopTimes(last.GetGraceMs())}
	if failure := last.GetFailure(); failure != "" {
		standing.Failure = errors.New(failure)
	}
	return standing
}

// Over reports whether the job's groups have all ended.
func (d *Driver) Over() bool { return d.get().GetOver() }

// Wait returns the job's outcome if that is known, and otherwise that of this
// launcher's tasks. Where some of them finished and some did not, only the job's
// outcome can tell, so it waits for that.
func (d *Driver) Wait(ctx context.Context) error {
	var failure error
	finished := false
	for _, exit := range d.intent.Exits {
		if exit.Why() == topology.Finished {
			finished = true
		} else if failure == nil {
			failure = fmt.Errorf("%s failed (%s)", exit.Id, exit.Detail)
		}
	}
	for {
		var lost <-chan time.Time
		switch standing := cmp.Or(d.ask(), d.get()); {
		case standing.GetFailure() != "":
			return errors.New(standing.Failure)
		case standing.GetOver() && (finished || d.config.Stays):
			return nil
		case standing == nil && d.config.Stays && failure == nil:
			lost = time.After(d.config.Patience)
		case standing == nil || !d.config.Stays && (failure == nil || !finished):
			return failure
		}
		select {
		case <-lost:
			return errors.New("this node's tasks have finished, but the driver is out of reach, so the job's outcome is unknown")
		case <-d.news:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
