//go:build unix

package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/copse/copse/task"
)

// parent is a task that runs its arguments as a command.
func parent() {
	task.Main(func(ctx context.Context, t *task.Task) error {
		if config, err := task.ConfigFromEnv(); err != nil || config.ID != t.ID() {
			return fmt.Errorf("the task has lost its own Config, and has the id %q", config.ID)
		}
		child := exec.CommandContext(ctx, os.Args[1], os.Args[2:]...)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		return child.Run()
	})
}

// stopSlowly is a task that asks for a long grace. Once it is told to stop, it takes
// as long as its argument says.
func stopSlowly() {
	task.Main(func(ctx context.Context, t *task.Task) error {
		pause, err := time.ParseDuration(os.Args[1])
		if err != nil {
			return err
		}
		if err := os.WriteFile(t.ID()+".pid", fmt.Append(nil, os.Getpid()), 0o600); err != nil {
			return err
		}
		if err := act(ctx, t); ctx.Err() == nil && err == nil {
			return nil
		}
		fmt.Println("stopping")
		time.Sleep(pause)
		fmt.Println("stopped")
		return nil
	}, task.Grace(time.Minute, 0))
}
