package task

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/interrupt"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/text/logging"
	"github.com/copse/copse/internal/transport/environ"
)

// ballast is never touched, so it takes no memory, but the garbage collector counts it as live.
// A collection in one task holds up its whole group, and a small heap has one every 2 MiB.
var ballast []byte //nolint:unused // see above

// Main runs a program as a task, and then exits with its [Result.ExitStatus]. It is
// [Run] with the Config that the environment gives, and with a log on standard error.
//
// SIGINT and SIGTERM tell the work to stop. The process ends at once when the extended
// [Grace] period is over, or on a second Ctrl-C. A request to stop that arrives twice,
// from a scheduler and from the launcher, counts once.
//
// Unless GOGC or GOMEMLIMIT is set, Main lets the heap grow by 16 MiB more between
// garbage collections than Go would.
func Main(run func(ctx context.Context, t *Task) error, o ...Option) {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 16<<20)
	}
	stderr := logging.Open(os.Stderr)
	log, logErr := stderr.Logger(os.Getenv(environ.LogFormat), os.Getenv(environ.LogLevel))
	if logErr != nil {
		fmt.Fprintln(os.Stderr, logErr)
		os.Exit(Result{Outcome: history.InvalidArgument}.ExitStatus())
	}
	config, err := ConfigFromEnv()
	config.Log = log
	hurries := interrupt.Hurries
	if config.Driver != "" {
		hurries = interrupt.HurriesTask
	}
	ctx, launcherReports := interruptible(hurries), os.Getenv(environ.Reported) != ""
	r := newRunner(config, o)
	r.initErr = errors.Join(r.initErr, err)
	r.exit = func(result Result) {
		// That it was expelled is news to whoever reads this task's output.
		told := r.reported.Load() && launcherReports && !errors.Is(result.Err, groupcomm.ErrExpelled)
		if result.Err != nil && !told && !hasType[interruption](result.Err) && !hasType[rerunError](result.Err) {
			log.Error().Msg(text.Safe(result.Err.Error()))
		}
		if result.Err != nil && config.Driver == "" { // no history has the error, so it waits for its reader
			select {
			case <-stderr.Drained():
			case <-ctx.Done():
			}
		}
		stderr.Flush()
		os.Exit(result.ExitStatus())
	}
	r.run(ctx, run)
}

// An interruption is the cause of a context that a signal cancelled.
type interruption struct{ syscall.Signal }

func (i interruption) Error() string { return "signal: " + i.String() }

// interruptible returns a context that the first SIGINT or SIGTERM cancels. A later one
// that hurries ends the process, and with it this function's goroutine.
func interruptible(hurries func(os.Signal, time.Duration) bool) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		first := time.Now()
		cancel(interruption{number})
		for sig := range signals {
			if hurries(sig, time.Since(first)) {
				os.Exit(Result{history.Interrupted, interruption{number}}.ExitStatus())
			}
		}
	}()
	return ctx
}
