package task

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/internal/environ"
	"github.com/copse/copse/internal/fault"
	"github.com/copse/copse/internal/logging"
	"github.com/copse/copse/internal/wire"
)

// Main runs a program as a task, and then exits. It connects to the driver that
// the environment names, or runs alone without one, calls run, and reports the
// result. A panic in run is an error.
//
// SIGINT and SIGTERM cancel run's context, and a second one ends the process at
// once. The exit status is 0 if the task finished, 128 plus the signal's number
// if it was interrupted, and 1 otherwise.
func Main(run func(ctx context.Context, t *Task) error) {
	os.Exit(runProcess(run))
}

// An interruption is the cause of a context that a signal cancelled.
type interruption struct{ syscall.Signal }

func (i interruption) Error() string { return "signal: " + i.String() }

func runProcess(run func(context.Context, *Task) error) (status int) {
	log, err := logging.New(os.Stderr, os.Getenv(environ.LogFormat), os.Getenv(environ.LogLevel))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	ctx := interruptible()
	known, err := runTask(ctx, log, run)
	if signal, ok := errors.AsType[interruption](context.Cause(ctx)); ok && err != nil {
		return 128 + int(signal.Signal)
	}
	if err == nil {
		return 0
	}
	// That it was expelled is news to whoever reads this task's output.
	if !known || os.Getenv(environ.Reported) == "" || errors.Is(err, groupcomm.ErrExpelled) {
		log.Error().Msg(wire.Text(err.Error()))
	}
	return 1
}

// interruptible returns a context that the first SIGINT or SIGTERM cancels. Its
// goroutine ends with the process.
func interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel(interruption{number})
	}()
	return ctx
}

// runTask returns nil if the task finished, and says whether the driver knows.
func runTask(ctx context.Context, log zerolog.Logger, run func(context.Context, *Task) error) (known bool, err error) {
	config, err := ConfigFromEnv()
	if err != nil {
		return false, err
	}
	config.Log = log
	t, err := Connect(ctx, config)
	if err != nil {
		return false, err
	}
	func() {
		defer fault.Recover(&err)
		err = run(ctx, t)
	}()
	if errors.Is(err, groupcomm.ErrFinished) {
		err = nil
	}
	if err == nil {
		err = ctx.Err()
	}
	unreported := t.Finish(ctx, err)
	if !errors.Is(err, groupcomm.ErrDriverLost) { // or it would say so twice
		err = errors.Join(err, unreported)
	}
	return unreported == nil && config.Driver != "", err
}
