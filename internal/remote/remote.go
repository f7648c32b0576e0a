// Package remote stands in, for a launcher, for a driver in another process. That
// driver learns of the launcher's tasks from the tasks themselves.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/copse/copse/internal/control"
	"github.com/copse/copse/internal/environ"
	"github.com/copse/copse/internal/handshake"
	"github.com/copse/copse/internal/registry"
	"github.com/copse/copse/internal/wire"
)

const (
	// retryPause separates attempts to reach the driver.
	retryPause = 100 * time.Millisecond
	// askTime bounds a question, during which the launcher does nothing else.
	askTime = time.Second
)

// A Driver is a launch.Driver.
type Driver struct {
	job       registry.Job
	link      string
	conn      *control.Conn
	stop      context.CancelFunc
	following sync.WaitGroup
	// news is signalled when the standing changes.
	news chan struct{}

	mu       sync.Mutex
	standing *wire.Standing // nil while the driver is out of reach
	exits    map[string]error
}

// Dial returns once the driver has answered. If nothing listens at its address
// yet, it tries again until ctx ends.
func Dial(ctx context.Context, job registry.Job, link string) (*Driver, error) {
	keys, err := handshake.DeriveKeys(job.Secret, job.Name)
	if err = errors.Join(err, control.CheckAddress(job.Address)); err != nil {
		return nil, err
	}
	d := &Driver{job: job, link: link, conn: control.NewConn(job.Address, keys.Control), news: make(chan struct{}, 1), exits: map[string]error{}}
	open, stop := context.WithCancel(context.Background())
	d.stop = stop
	stopped := make(chan error, 1)
	d.following.Go(func() { stopped <- d.keepFollowing(open) })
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
	cause, reached := errors.New("no answer"), false
	for {
		err := d.follow(ctx, func(standing *wire.Standing) bool {
			reached = true
			d.set(standing)
			return true
		})
		if ctx.Err() == nil {
			cause = err
		}
		if reached && !d.Over() {
			d.set(nil)
		}
		// Later, a refusal is that of a stranger who has the port for a while.
		if d.Over() || !reached && errors.Is(err, handshake.ErrRefused) || !pause(ctx) {
			return cause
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
func (d *Driver) follow(ctx context.Context, hear func(*wire.Standing) (more bool)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := d.conn.Follow(ctx, connect.NewRequest(&wire.FollowRequest{}))
	if err != nil {
		return control.Plain(err)
	}
	defer stream.Close()
	for stream.Receive() {
		if !hear(stream.Msg()) {
			cancel() // or Close would wait for the stream to end
			return nil
		}
	}
	return control.Plain(cmp.Or(stream.Err(), io.EOF))
}

// ask returns the standing as it is now, or nil. The one that get returns may be
// a tick old.
func (d *Driver) ask() (now *wire.Standing) {
	ctx, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	_ = d.follow(ctx, func(standing *wire.Standing) bool {
		now = standing
		return false
	})
	return now
}

// victims returns a list of tasks to kill. An old one might name a successor, or
// a group's last holder.
func (d *Driver) victims(list func(*wire.Standing) []string) []string {
	if len(list(d.get())) == 0 {
		return nil
	}
	return list(d.ask())
}

func (d *Driver) set(standing *wire.Standing) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.standing = standing
	select {
	case d.news <- struct{}{}:
	default:
	}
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

// Close hangs up.
func (d *Driver) Close() {
	d.stop()
	d.conn.Close()
	d.following.Wait()
}

// TaskEnv returns a task's environment.
func (d *Driver) TaskEnv(id string) []string {
	return environ.ForTask(id, d.job.Name, d.job.Address, d.job.Secret, d.link)
}

// TaskExited notes how a task last ended. After a failure it waits, briefly, until
// the driver has noticed too: while that counts the dead task as a holder, it
// may offer the last live one as expendable.
func (d *Driver) TaskExited(id string, err error) {
	d.mu.Lock()
	d.exits[id] = err
	d.mu.Unlock()
	if err == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	_ = d.follow(ctx, func(standing *wire.Standing) bool {
		return slices.Contains(standing.Expendable, id) || slices.Contains(standing.Silent, id)
	})
}

// NoMoreTasks does nothing: other launchers may still add some.
func (d *Driver) NoMoreTasks() {}

// Expendable lists the tasks that the job could lose.
func (d *Driver) Expendable() []string { return d.victims((*wire.Standing).GetExpendable) }

// Silent lists the tasks that were expelled for silence.
func (d *Driver) Silent() []string { return d.victims((*wire.Standing).GetSilent) }

// Guests is 0: this launcher has no minimum to count them towards.
func (d *Driver) Guests() int { return 0 }

// Over reports whether the job's groups have all ended.
func (d *Driver) Over() bool { return d.get().GetOver() }

// Wait returns the job's outcome if that is known, and otherwise that of this
// launcher's tasks. Where some of them finished and some did not, only the job's
// outcome can tell, so it waits for that.
func (d *Driver) Wait(ctx context.Context) error {
	var failure error
	finished := false
	for _, id := range slices.Sorted(maps.Keys(d.exits)) {
		if err := d.exits[id]; err == nil {
			finished = true
		} else if failure == nil {
			failure = fmt.Errorf("%s failed (%w)", id, err)
		}
	}
	for {
		switch standing := cmp.Or(d.ask(), d.get()); {
		case standing.GetFailure() != "":
			return errors.New(standing.Failure)
		case standing.GetOver() && finished:
			return nil
		case standing == nil || failure == nil || !finished:
			return failure
		}
		select {
		case <-d.news:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
