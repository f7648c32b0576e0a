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
// then for the reader of the output. So signals must still be heeded.
func (j *job) outcome(ctx context.Context) error {
	writing, abandon := context.WithCancel(context.Background())
	defer abandon()
	result := make(chan error, 1)
	go func() {
		var err error
		if ctx.Err() == nil {
			err = j.Driver.Wait(ctx)
		}
		if !j.console.close(writing.Done()) {
			j.Log.Warn().Msg("dropped the rest of the tasks' output, because it was not being read")
		}
		result <- err
	}()
	var (
		cancelled = ctx.Done()
		review    <-chan time.Time
		deadline  time.Time
		written   int64
	)
	for {
		select {
		case err := <-result:
			return cmp.Or(context.Cause(ctx), j.failure, err)
		case sig := <-j.Signals:
			if !slices.Contains(stopSignals, sig) {
				continue
			}
			j.cancel(&InterruptError{Signal: sig})
			if j.policy.interrupt(sig, time.Now()) == syscall.SIGKILL {
				abandon()
			}
		case <-cancelled:
			cancelled, review = nil, time.Tick(readerPause)
			deadline, written = time.Now().Add(lastOutputTime), j.console.written.Load()
		case now := <-review:
			before := written
			written = j.console.written.Load()
			if written == before || now.Add(readerPause/2).After(deadline) {
				abandon()
			}
		}
	}
}
