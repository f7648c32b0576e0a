package inspect

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/copse/copse/internal/cli/app"
	"github.com/copse/copse/internal/cli/render"
	"github.com/copse/copse/internal/job/admin"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/handshake"
	"github.com/copse/copse/topology"
)

// oneArg accepts a single argument.
func oneArg(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give %s, and nothing more", what)
		}
		return nil
	}
}

// action completes a command that needs the job to be running, and must not be repeated.
func action(a *app.App, cmd *cobra.Command, act func(ctx context.Context, job runningJob, arg string) error) *cobra.Command {
	var t target
	t.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.UsageChecked = true
		secret, err := app.ReadSecret(t.secretFile)
		if err := cmp.Or(app.CheckAddress(t.driver), err); err != nil {
			return err
		}
		job, err := app.FindJob(t.name, t.driver, secret)
		if err != nil {
			return err
		}
		return connectTo(job, func(job runningJob) error { return act(cmd.Context(), job, args[0]) })
	}
	return cmd
}

func evictCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "evict TASK",
		Short: "Take a task out of its groups, and tell it to stop",
		Long: `Take a task out of its groups at once, and tell it to stop. The others go on without it. If it
has a restart left, its launcher starts it again.`,
		Args: oneArg("a task's id"),
	}
	force := cmd.Flags().Bool("force", false, "evict it even if that takes a group below its minimum")
	return action(a, cmd, func(ctx context.Context, job runningJob, task string) error {
		_, err := callPromptly(ctx, job.Evict, &wire.EvictRequest{Task: text.Safe(task), Force: *force})
		if err == nil {
			_, err = fmt.Printf("evicted %s\n", render.Line(task))
		}
		return err
	})
}

func stacksCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{Use: "stacks TASK", Short: "Print a task's last calls and its goroutines", Args: oneArg("a task's id")}
	return action(a, cmd, func(ctx context.Context, job runningJob, task string) error {
		stacks, err := callPromptly(ctx, job.GetStacks, &wire.GetStacksRequest{Task: text.Safe(task)})
		if err != nil {
			return err
		}
		return app.Show(render.Stacks(stacks))
	})
}

func scaleCommand(a *app.App) *cobra.Command {
	var n int
	cmd := &cobra.Command{
		Use:   "scale N",
		Short: "Start or stop tasks until a job that copse run started has N",
		Long: `Start or stop tasks until a job that copse run started has N, which must be from its --min to
its --max. The newest tasks are stopped first, and never a leader.`,
		Args: oneArg("the number of tasks"),
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			n, err = strconv.Atoi(args[0])
			if err != nil || n < 1 || n > topology.MaxMembers {
				return fmt.Errorf("the number of tasks is %q, and must be from 1 to %d", args[0], topology.MaxMembers)
			}
			return nil
		},
	}
	return action(a, cmd, func(ctx context.Context, job runningJob, _ string) error {
		change, err := callPromptly(ctx, job.Scale, &wire.ScaleRequest{Tasks: uint32(n)})
		if err != nil {
			return err
		}
		line := "the job has that many tasks already"
		if len(change.Starting) > 0 {
			line = "starting " + strings.Join(change.Starting, ", ")
		} else if len(change.Stopping) > 0 {
			line = "stopping " + strings.Join(change.Stopping, ", ")
		}
		_, err = fmt.Println(render.Line(line))
		return err
	})
}

func tokenCommand(a *app.App) *cobra.Command {
	var t target
	var full bool
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a token for a job's dashboard, admin API and metrics",
		Long: `Print the token that may read a job's dashboard, admin API and metrics, or the one that may
act too. Tokens follow from the job's name and secret, so with --secret-file the job need not be
running yet.`,
		Example: `  curl -H "Authorization: Bearer $(copse token)" http://127.0.0.1:7421/metrics`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			a.UsageChecked = true
			secret, err := app.ReadSecret(t.secretFile)
			if err != nil {
				return err
			}
			job, err := app.FindJob(t.name, t.driver, secret)
			if secret != "" && (err != nil || t.secretFile != "") {
				job.Name, job.Secret, err = cmp.Or(t.name, job.Name, environ.DefaultJob), secret, nil
			}
			if err != nil {
				return err
			}
			keys, err := handshake.DeriveKeys(job.Secret, job.Name)
			if err != nil {
				return err
			}
			token := admin.TokensOf(keys).Read
			if full {
				token = admin.TokensOf(keys).Admin
			}
			_, err = fmt.Println(token)
			return err
		},
	}
	t.register(cmd)
	cmd.Flags().BoolVar(&full, "admin", false, "print the token that may also evict, scale and read stacks")
	return cmd
}
