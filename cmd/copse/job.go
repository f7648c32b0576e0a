package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/launch/registry"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/text/smallfile"
	"github.com/copse/copse/internal/transport/control"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/network"
	"github.com/copse/copse/topology"
)

// jobFlags describe a job, for the commands that start a driver.
type jobFlags struct {
	name            string
	tasks, min, max int
	patience        time.Duration
	secretFile      string
	stallLimit      time.Duration
	silenceLimit    time.Duration
	network.Settings

	admin, adminCert, adminKey string
	state                      string
	keep                       span
	keepSize                   size
}

func (f *jobFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVarP(&f.tasks, "tasks", "n", 0, "the number of tasks")
	flags.StringVar(&f.name, "job", "", "the job's `name`, by which other commands find it")
	flags.IntVar(&f.min, "min", 0, "the fewest members that a group goes on with (default: all)")
	flags.IntVar(&f.max, "max", 0, "the most members that a group takes; more wait as spares (default: -n)")
	flags.DurationVar(&f.patience, "patience", control.DefaultPatience, "how long a group waits for its minimum, and its members for their driver")
	flags.StringVar(&f.secretFile, "secret-file", "", "a `file` with the job's secret (default: $"+environ.Secret+")")
	flags.DurationVar(&f.stallLimit, "stall-limit", 0, "expel a member that keeps the others waiting this long (default: never)")
	flags.DurationVar(&f.silenceLimit, "silence-limit", 0, "expel a task that is not heard for this long (default: about 3s, or 1m where that could only fail the job)")
	registerNetwork(cmd, &f.Settings)
	flags.StringVar(&f.admin, "admin", "", "the `address` of the dashboard, admin API and metrics; beyond loopback it has TLS (default: a free port on loopback)")
	flags.StringVar(&f.adminCert, "admin-cert", "", "a PEM `file` with its certificate (default: a self-signed one)")
	flags.StringVar(&f.adminKey, "admin-key", "", "a PEM `file` with that certificate's key")
	flags.StringVar(&f.state, "state", "", "the `folder` for the driver's file, which has the job's history (default: one in the user's cache)")
	cobra.CheckErr(cmd.MarkFlagDirname("state"))
	f.keep, f.keepSize = span(driver.DefaultKeep), driver.DefaultKeepBytes
	flags.Var(&f.keep, "keep", "how long the history keeps a record")
	flags.Var(&f.keepSize, "keep-size", "the most that the history keeps")
}

func checkTasks(n int) error {
	if n < 1 || n > topology.MaxMembers {
		return fmt.Errorf("give the number of tasks with -n, from 1 to %d, before any program", topology.MaxMembers)
	}
	return nil
}

func (f *jobFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	err := cmp.Or(
		blame("tasks", checkTasks(f.tasks)), blame("admin", checkAddress(f.admin)),
		blame("network", checkNetwork(network.Settings{Network: f.Network})), blame("ports", checkNetwork(network.Settings{Ports: f.Ports})),
		blame("advertise", checkNetwork(f.Settings)),
	)
	switch {
	case err != nil:
		return err
	case given("min") && (f.min < 1 || f.min > f.tasks):
		return blamef("min", "is %d, and must be from 1 to the number of tasks, %d", f.min, f.tasks)
	case given("max") && (f.max < f.tasks || f.max > topology.MaxMembers):
		return blamef("max", "is %d, and must be from the number of tasks, %d, to %d", f.max, f.tasks, topology.MaxMembers)
	case f.patience <= 0:
		return blamef("patience", "is %v, and must be more than 0", f.patience)
	case f.adminCert != "" && f.adminKey == "":
		return blamef("admin-cert", "needs --admin-key")
	case f.adminKey != "" && f.adminCert == "":
		return blamef("admin-key", "needs --admin-cert")
	case given("job"):
		err = blame("job", text.CheckName("job's name", f.name))
	}
	return cmp.Or(err,
		blame("stall-limit", (&driver.Config{Tasks: 1, StallLimit: f.stallLimit}).Check()),
		blame("silence-limit", (&driver.Config{Tasks: 1, SilenceLimit: f.silenceLimit}).Check()),
	)
}

func (f *jobFlags) config() driver.Config {
	return driver.Config{
		Job: f.name, Tasks: f.tasks, Min: f.min, Max: f.max, Patience: f.patience,
		Network: f.Network, Ports: f.Ports, Advertise: f.Advertise, StallLimit: f.stallLimit, SilenceLimit: f.silenceLimit,
		Admin: f.admin, AdminCert: f.adminCert, AdminKey: f.adminKey, Dir: f.state, Keep: time.Duration(f.keep), KeepBytes: int64(f.keepSize),
	}
}

func registerLink(cmd *cobra.Command, kind *string) {
	cmd.Flags().StringVar(kind, "link", string(network.Auto), "how tasks exchange data: auto, shm, tcp, or tls for TCP that is encrypted within a host too")
	suggest(cmd, "link", string(network.Auto), string(network.SHM), string(network.TCP), string(network.TLS))
}

func registerNetwork(cmd *cobra.Command, s *network.Settings) {
	flags := cmd.Flags()
	flags.StringVar(&s.Network, "network", os.Getenv(environ.Network), "the `interface` or CIDR on which other hosts are reached (default: that which leads to the driver)")
	flags.StringVar(&s.Ports, "ports", os.Getenv(environ.Ports), "the `range` of ports to listen in, such as 40000-40099 (default: any)")
	flags.StringVar(&s.Advertise, "advertise", os.Getenv(environ.Advertise), "the `IP` address at which other hosts reach this one, behind a NAT")
}

func checkNetwork(s network.Settings) error {
	_, err := s.Site()
	return err
}

func checkLink(kind string) error {
	_, err := network.ParseLinkKind(kind)
	return err
}

// checkAddress accepts "", which is a flag that was not given.
func checkAddress(address string) error {
	if address == "" {
		return nil
	}
	return network.CheckAddress(address)
}

// maxSecretFile is well within what a variable in a task's environment can hold.
const maxSecretFile = 64 << 10

// readSecret returns "" if the user gave none.
func readSecret(path string) (string, error) {
	if path == "" {
		return os.Getenv(environ.Secret), nil
	}
	text, err := smallfile.Read(path, maxSecretFile)
	if err == nil { // PowerShell's > writes UTF-16
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return "", fmt.Errorf("reading the secret: %w", err)
	}
	if secret := strings.TrimSpace(string(text)); secret != "" {
		return secret, nil
	}
	return "", fmt.Errorf("the secret's file, %s, is empty", path)
}

// claimName takes a name that the user chose.
func claimName(name string) (*registry.Claim, error) {
	claim, err := registry.ClaimName(name)
	if errors.Is(err, registry.ErrTaken) {
		return nil, takenError(name)
	}
	return claim, err
}

type takenError string

func (name takenError) Error() string {
	return fmt.Sprintf("a job named %q is running: add tasks to it with copse run --join, or choose another name with --job", string(name))
}

func (takenError) Unwrap() error { return registry.ErrTaken }

// interruptibly runs work with a context that a stop signal cancels.
func interruptibly(ctx context.Context, work func(context.Context) error) error {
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

// launch runs tasks with what every command gives them.
func (a *app) launch(ctx context.Context, c launch.Config) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if c.Signals == nil {
		var stop func()
		c.Signals, stop = launch.Signals()
		defer stop()
	}
	c.Program, c.Guard, c.Log, c.Stderr = cmp.Or(c.Program, self), []string{self, "guard"}, a.log, os.Stderr
	c.JSON = a.logFormat == "json"
	c.Env = append(c.Env, environ.LogFormat+"="+a.logFormat, environ.LogLevel+"="+a.logLevel)
	return launch.Run(ctx, c)
}

// reported is for the tasks of a command that shows its own driver's log.
var reported = []string{environ.Reported + "=1"}
