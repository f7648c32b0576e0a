package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/internal/environ"
	"github.com/copse/copse/internal/registry"
)

type driverFlags struct {
	jobFlags
	listen, state string
}

func (a *app) driverCommand() *cobra.Command {
	var f driverFlags
	cmd := &cobra.Command{
		Use:   "driver -n N [flags]",
		Short: "Run a job's driver by itself",
		Long: `Run the driver of a job of N tasks, until the job ends. Add the tasks with copse run --join
or --driver. The exit status is 1 if the job fails.

The driver keeps its state on disk. If it is stopped or killed, the tasks go on, and the
same command takes them back.`,
		Example: `  copse driver -n 4 --min 2 --job train &
  copse run -n 4 --join --job train ./train`,
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmp.Or(f.check(cmd), checkAddress(f.listen)); err != nil {
				return err
			}
			a.working = true
			return interruptibly(cmd.Context(), func(ctx context.Context) error { return a.drive(ctx, &f) })
		},
	}
	f.register(cmd)
	cmd.Flags().StringVar(&f.listen, "listen", "", "the `address` to listen at, such as :7420; beyond loopback it needs a secret (default: a free port on loopback)")
	cmd.Flags().StringVar(&f.state, "state", "", "the `folder` for the driver's state (default: one in the user's cache, removed when the job ends)")
	cobra.CheckErr(cmd.MarkFlagDirname("state"))
	return cmd
}

func (a *app) drive(ctx context.Context, f *driverFlags) (err error) {
	config := f.config()
	config.Job, config.Address, config.Dir, config.Log = cmp.Or(f.name, environ.DefaultJob), f.listen, f.state, a.log
	if config.Secret, err = readSecret(f.secretFile); err != nil {
		return err
	}
	claim, err := claimName(config.Job)
	switch {
	case err == nil:
		defer claim.Release()
	case errors.Is(err, registry.ErrTaken) || f.state == "" || config.Secret == "":
		return err
	default: // as in a read-only container, whose tasks come with the address and the secret
		a.log.Debug().Err(err).Msg("other commands will not find this job by its name")
	}
	if f.state == "" {
		if config.Dir, err = registry.StateDir(config.Job); err != nil {
			return err
		}
	}
	d, err := driver.Start(ctx, config)
	if err != nil {
		return err
	}
	defer d.Close()
	if err := publish(claim, d); err != nil {
		return err
	}
	if d.Over() {
		a.log.Warn().Str("state", config.Dir).Msg("this job has ended already; a new one needs a folder of its own")
	} else {
		a.log.Info().Str("job", d.Job()).Str("address", d.Address()).Str("state", config.Dir).Msg("the driver is listening")
	}

	verdict := d.Wait(ctx)
	if ctx.Err() != nil {
		return verdict
	}
	ended := verdict == nil || d.Over()
	if err = d.Close(); ended && f.state == "" {
		err = errors.Join(err, os.RemoveAll(config.Dir))
	}
	return cmp.Or(verdict, err)
}
