// Package app holds what the commands of copse share.
package app

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/text/logging"

	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/transport/environ"
)

// An App holds what all commands share.
type App struct {
	LogFormat, LogLevel string
	Log                 zerolog.Logger
	// Stderr is what the log writes to. It never blocks.
	Stderr *logging.Stream
	// Working: the command line was understood, so an error is not one of usage.
	Working bool
}

// Interruptibly runs work with a context that a stop signal cancels.
func Interruptibly(ctx context.Context, work func(context.Context) error) error {
	signals, stop := launch.Signals()
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { cancel(launch.AwaitInterrupt(ctx, signals)) })
	err := work(ctx)
	cancel(nil)
	watcher.Wait()
	if interrupt, ok := errors.AsType[*launch.InterruptError](context.Cause(ctx)); ok {
		return interrupt
	}
	return err
}

// Launch runs tasks with what every command gives them.
func (a *App) Launch(ctx context.Context, c launch.Config) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if c.Signals == nil {
		var stop func()
		c.Signals, stop = launch.Signals()
		defer stop()
	}
	c.Program, c.Guard, c.Log, c.Stderr = cmp.Or(c.Program, self), []string{self, "guard"}, a.Log, os.Stderr
	c.JSON = a.LogFormat == "json"
	c.Env = append(c.Env, environ.LogFormat+"="+a.LogFormat, environ.LogLevel+"="+a.LogLevel)
	return launch.Run(ctx, c)
}

// Reported is for the tasks of a command that shows its own driver's log.
var Reported = []string{environ.Reported + "=1"}
