package driver_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/task"
)

// blockWrites blocks the writes that match until release is called, and then gives them
// a result. The channel is closed when the first one blocks.
func blockWrites(t *testing.T, d *driver.Driver, result error, match func(job.State) bool) (blocked <-chan struct{}, release func()) {
	entered, released := make(chan struct{}), make(chan struct{})
	enter, release := sync.OnceFunc(func() { close(entered) }), sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	d.BeforeSave(func(s job.State) error {
		if !match(s) {
			return nil
		}
		enter()
		<-released
		return result
	})
	return entered, release
}

func anyWrite(job.State) bool { return true }

func wantState(t *testing.T, d *driver.Driver, state string) {
	t.Helper()
	read, _ := d.Tokens()
	got := withToken(t, read).send(t, d.AdminURL()+"/copse.v1.AdminService/GetStatus", "{}")
	var status struct{ State string }
	if err := json.Unmarshal([]byte(strings.TrimPrefix(got, "200 ")), &status); err != nil || status.State != state {
		t.Errorf("got the status %s, want the state %s", got, state)
	}
}

// The patience runs out only if the driver's clock goes on ticking.
func TestASlowDiskHoldsUpNoGroup(t *testing.T) {
	t.Parallel()
	d := start(t, driver.Config{Tasks: 2, Patience: 200 * time.Millisecond, Dir: t.TempDir(), HistoryOnly: true})
	_, release := blockWrites(t, d, nil, anyWrite)
	err := runTask(limited(t), d.TaskEnv("a"), func(ctx context.Context, t *task.Task) error {
		defer release() // the ack of its outcome does wait
		return meet(ctx, t)
	})
	wantError(t, err, groupcomm.ErrTooFewTasks, "it needs 2 and has 1")
}

func TestAVersionIsAnnouncedOnlyOnceItIsStored(t *testing.T) {
	for name, result := range map[string]error{"the write succeeds": nil, "the write fails": errBroke} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t, driver.Config{Tasks: 1, Patience: time.Second, Dir: t.TempDir()})
			blocked, release := blockWrites(t, d, result, func(s job.State) bool { return s.Groups["g"].GetVersion() != nil })
			ctx, cancel := context.WithCancel(limited(t))
			defer cancel()
			var joined, led atomic.Bool
			var running sync.WaitGroup
			running.Go(func() {
				_ = runTask(ctx, d.TaskEnv("a"), func(ctx context.Context, t *task.Task) error {
					_, err := t.Join(ctx, "g")
					joined.Store(err == nil)
					return err
				})
			})
			<-blocked
			running.Go(func() { led.Store(len(d.Leaders()) > 0) })
			wantState(t, d, "running")
			if joined.Load() || led.Load() {
				t.Error("the version is known before it is stored")
			}

			release()
			if result != nil {
				wantError(t, d.Wait(ctx), result, "")
				cancel()
			}
			running.Wait()
			if stored := result == nil; joined.Load() != stored || led.Load() != stored {
				t.Errorf("the task has joined: %v, and the leader is known: %v", joined.Load(), led.Load())
			}
		})
	}
}

func TestAVerdictIsGivenOnlyOnceItIsStored(t *testing.T) {
	t.Parallel()
	for _, result := range []error{nil, errBroke} {
		d := start(t, driver.Config{Tasks: 1, Dir: t.TempDir()})
		blocked, release := blockWrites(t, d, result, func(s job.State) bool { return len(s.Endings) > 0 })
		d.TaskExited("a", nil)
		<-blocked
		wantState(t, d, "running")
		release()
		if err := d.Wait(limited(t)); !errors.Is(err, result) {
			t.Errorf("got %v, want %v", err, result)
		}
		if result == nil {
			wantState(t, d, "succeeded")
		}
	}
}

func TestStatusAnswersWhileCloseWaitsForTheDisk(t *testing.T) {
	t.Parallel()
	d := start(t, driver.Config{Tasks: 2, Dir: t.TempDir(), HistoryOnly: true})
	blocked, release := blockWrites(t, d, nil, anyWrite)
	d.TaskEnv("a")
	closed := make(chan error)
	go func() { closed <- d.Close() }()
	<-blocked
	wantState(t, d, "running")
	release()
	check(t, <-closed)
}
