package app

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/copse/copse/internal/interrupt"
	"github.com/copse/copse/internal/launch"
)

// Interruptibly runs work with a context that a stop signal cancels. It then returns a
// *launch.InterruptError in place of the work's error.
func Interruptibly(ctx context.Context, work func(context.Context) error) error {
	return InterruptiblyTwice(ctx, func(ctx context.Context, _ <-chan struct{}) error { return work(ctx) })
}

// InterruptiblyTwice is Interruptibly for work that also needs to know of a second request to stop.
func InterruptiblyTwice(ctx context.Context, work func(ctx context.Context, second <-chan struct{}) error) error {
	signals, unsubscribe := launch.Signals()
	defer unsubscribe()
	watching, stopWatching := context.WithCancel(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	second := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if err := launch.AwaitInterrupt(watching, signals); err != nil {
			cancel(err)
		}
		for first := time.Now(); ; {
			next, ok := errors.AsType[*launch.InterruptError](launch.AwaitInterrupt(watching, signals))
			if !ok {
				return
			}
			if interrupt.Hurries(next.Signal, time.Since(first)) {
				close(second)
				return
			}
		}
	})
	err := work(ctx, second)
	stopWatching()
	watcher.Wait()
	if interrupted, ok := errors.AsType[*launch.InterruptError](context.Cause(ctx)); ok {
		return interrupted
	}
	return err
}
