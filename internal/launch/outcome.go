package launch

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"
)

// A job that was stopped gives up the reader of its output once that has taken
// nothing for readerPause, or after lastOutputTime in any case.
const readerPause, lastOutputTime = 2 * time.Second, 10 * time.Second

// outcome waits for the driver, which may have tasks that were started elsewhere, and
// then for the reader of the output. So signals must still be handled.
func (l *launcher) outcome(ctx context.Context) error {
	writing, abandon := context.WithCancel(context.Background())
	defer abandon()
	result := make(chan error, 1)
	go func() {
		var err error
		if ctx.Err() == nil {
			err = l.Driver.Wait(ctx)
		}
		if complete := l.console.close(writing.Done()); !complete {
			l.Log.Warn().Msg("dropped the rest of the tasks' output, because it was not being read")
		}
		result <- err
	}()
	var (
		cancelled = ctx.Done()
		ticks     <-chan time.Time
		deadline  time.Time
		written   int64
	)
	for {
		select {
		case err := <-result:
			return cmp.Or(context.Cause(ctx), l.failure, err)
		case sig := <-l.Signals:
			if !slices.Contains(stopSignals, sig) {
				continue
			}
			l.cancel(&InterruptError{Signal: sig})
			if l.policy.interrupt(sig, time.Now()) == syscall.SIGKILL {
				abandon()
			}
		case <-cancelled:
			cancelled, ticks = nil, time.Tick(readerPause)
			deadline, written = time.Now().Add(lastOutputTime), l.console.written.Load()
		case now := <-ticks:
			before := written
			written = l.console.written.Load()
			if written == before || now.Add(readerPause/2).After(deadline) {
				abandon()
			}
		}
	}
}
