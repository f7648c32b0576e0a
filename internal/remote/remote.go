// Package remote stands in, for a launcher, for a driver in another process. That
// driver learns of the launcher's tasks from the tasks themselves.
package remote

import (
	"context"
	"errors"
	"fmt"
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

// retryPause separates attempts to reach the driver.
const retryPause = 100 * time.Millisecond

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
	var cause error
	for {
		_, err := d.Reserve(ctx, 0)
		if err == nil {
			break
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if errors.Is(err, handshake.ErrRefused) || !pause(ctx) {
			d.conn.Close()
			return nil, fmt.Errorf("reaching job %q at %s: %w", job.Name, job.Address, cause)
		}
	}
	open, stop := context.WithCancel(context.Background())
	d.stop = stop
	d.following.Go(func() {
		for d.follow(open); !d.Over() && pause(open); {
			d.follow(open)
		}
	})
	return d, nil
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}

func (d *Driver) follow(ctx context.Context) {
	stream, err := d.conn.Follow(ctx, connect.NewRequest(&wire.FollowRequest{}))
	if err != nil {
		return
	}
	defer stream.Close()
	for stream.Receive() {
		d.set(stream.Msg())
	}
	if !d.Over() {
		d.set(nil)
	}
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

// TaskExited notes how a task last ended.
func (d *Driver) TaskExited(id string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.exits[id] = err
}

// NoMoreTasks does nothing: other launchers may still add some.
func (d *Driver) NoMoreTasks() {}

// Expendable lists the tasks that the job could lose.
func (d *Driver) Expendable() []string { return d.get().GetExpendable() }

// Silent lists the tasks that were expelled for silence.
func (d *Driver) Silent() []string { return d.get().GetSilent() }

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
		switch standing := d.get(); {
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
