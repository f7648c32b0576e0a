package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/internal/environ"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/link"
	"github.com/copse/copse/internal/registry"
	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

type runFlags struct {
	jobFlags
	link       string
	ids        []string
	restarts   int
	chaos      time.Duration
	unlabelled bool

	plaintext bool

	join   bool
	driver string
	node   nodeFlags
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run -n N [flags] PROGRAM [ARGS...]",
		Short: "Start a driver and N tasks, or add tasks to a running job",
		Long: `Start a driver and N tasks on this host, and wait for them. PROGRAM is an executable, or
the folder of a Go package, which is built once. Everything after it is passed to it.

Each line of output is labelled with its task. Signals are passed on, and no task outlives
this command. If the job fails, the first cause is reported and the exit status is 1.

With --join or --driver, the tasks are added to a job that is running already.

Under srun, mpirun or a Kubernetes Indexed Job, or with --nodes, each copy of this command
is a node that starts N tasks (default: 1) of one job. Node 0 has the driver, unless --driver
names another. All need the job's secret.`,
		Example: `  copse run -n 4 ./examples/kmeans
  copse run -n 4 --min 2 --restarts 3 ./train -epochs 10
  copse run -n 2 --max 8 --job train ./train
  copse run -n 2 --join --job train ./train
  srun -N 4 copse run -n 8 --min 16 --secret-file job.secret ./train`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the program to run")
			}
			if err := f.check(cmd); err != nil {
				return err
			}
			a.working = true
			return a.run(cmd.Context(), &f, args[0], args[1:])
		},
	}
	f.register(cmd)
	registerLink(cmd, &f.link)
	f.node.register(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringSliceVar(&f.ids, "ids", nil, "the tasks' ids, in place of task-0000 and up")
	flags.IntVar(&f.restarts, "restarts", 0, "how often each task is started again after it fails")
	flags.DurationVar(&f.chaos, "chaos", 0, "kill a random task this often, and start it again")
	flags.BoolVar(&f.unlabelled, "no-labels", false, "pass the tasks' output on without labels")
	flags.BoolVar(&f.plaintext, "plaintext", false, "do not encrypt data between hosts; connections still prove the secret")
	flags.BoolVar(&f.join, "join", false, "add the tasks to the job on this host that --job names")
	flags.StringVar(&f.driver, "driver", "", "add the tasks to the job whose driver is at this `address`")
	return cmd
}

func (f *runFlags) adds() bool { return f.join || f.driver != "" }

func (f *runFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	if err := f.node.settle(cmd, f.adds()); err != nil {
		return err
	}
	if !given("tasks") {
		if f.tasks = len(f.ids); f.node.clustered {
			f.tasks = max(f.tasks, 1)
		}
	}
	// From here on, tasks is the job's size.
	if f.node.tasks = f.tasks; f.node.clustered && checkTasks(f.tasks) == nil {
		if f.tasks *= f.node.count; f.tasks > topology.MaxMembers {
			return fmt.Errorf("%d nodes of %d tasks are more than the limit, %d", f.node.count, f.node.tasks, topology.MaxMembers)
		}
	}
	for _, flag := range []string{"min", "max"} {
		if f.adds() && given(flag) {
			return fmt.Errorf("--%s was set when the job was started, and added tasks cannot change it", flag)
		}
	}
	for i, id := range f.ids {
		if err := wire.CheckName("task's id", id); err != nil {
			return err
		}
		if slices.Contains(f.ids[:i], id) {
			return fmt.Errorf("--ids lists %s twice", id)
		}
	}
	switch err := cmp.Or(f.jobFlags.check(cmd), checkLink(f.link), checkAddress(f.driver)); {
	case err != nil:
		return err
	case len(f.ids) > 0 && len(f.ids) != f.node.tasks:
		return fmt.Errorf("--ids lists %d tasks, and -n is %d", len(f.ids), f.node.tasks)
	case f.restarts < 0 || f.chaos < 0:
		return errors.New("--restarts and --chaos cannot be negative")
	case f.link == string(link.SHM) && f.node.clustered && !f.adds() && !f.node.onLoopback():
		return errors.New("--link shm cannot join several hosts; the default uses shared memory within each")
	case f.chaos > 0 && f.node.clustered:
		return errors.New("--chaos is for one node: several could kill at once, and take a group below its minimum")
	case f.chaos > 0 && !f.adds() && cmp.Or(f.min, f.tasks) == f.tasks:
		return errors.New("--chaos never takes a group below its minimum, so it needs a --min below the number of tasks")
	case given("secret-file") && f.join:
		return errors.New("--join finds the job's secret by itself, and takes no --secret-file")
	}
	return nil
}

func (a *app) run(ctx context.Context, f *runFlags, program string, args []string) error {
	c := launch.Config{IDs: f.ids, Args: args, Restarts: f.restarts, Chaos: f.chaos, Stdout: os.Stdout, Unlabelled: f.unlabelled}
	if c.IDs == nil && (f.node.clustered || !f.adds()) {
		c.IDs = launch.TaskIDs(f.tasks)[f.node.index*f.node.tasks:][:f.node.tasks]
	}
	if f.node.clustered && !f.adds() {
		f.name = cmp.Or(f.name, f.node.name(program, args))
	}
	secret, err := f.secret()
	if err != nil {
		return err
	}
	cleanup := func() {}
	err = interruptibly(ctx, func(ctx context.Context) error {
		path, remove, err := launch.Build(ctx, program, os.Stderr)
		if err == nil {
			c.Program, cleanup = path, remove
		}
		return err
	})
	defer cleanup()
	switch {
	case err != nil:
		return err
	case f.adds() || f.node.index > 0:
		return a.addTasks(ctx, f, secret, c)
	}
	return a.startJob(ctx, f, secret, c)
}

// secret returns the one that the user gave. A job of one node takes none from the
// environment, where it may be that of a job which started this one.
func (f *runFlags) secret() (string, error) {
	if !f.adds() && !f.node.clustered && f.secretFile == "" {
		return "", nil
	}
	secret, err := readSecret(f.secretFile)
	if err == nil && secret == "" && f.node.clustered && !f.adds() {
		err = fmt.Errorf("the %d nodes need a secret in common: make one with copse secret, and give it with --secret-file or $%s",
			f.node.count, environ.Secret)
	}
	return secret, err
}

func (a *app) startJob(ctx context.Context, f *runFlags, secret string, c launch.Config) error {
	config := f.config()
	config.Secret, config.Link, config.Plaintext, config.Log = secret, f.link, f.plaintext, a.log
	var (
		claim *registry.Claim
		err   error
	)
	switch {
	case f.node.clustered:
		f.node.lead(ctx, &config)
		claim, _ = registry.ClaimName(config.Job) // the other nodes go by its port
	case f.name == "":
		config.Job, claim = a.nameAfter(c.Program)
	default:
		if claim, err = claimName(f.name); err != nil {
			return err
		}
	}
	if claim != nil {
		defer claim.Release()
	}
	d, err := driver.Start(ctx, config)
	if err != nil {
		return err
	}
	defer d.Close()
	if err := publish(claim, d); err != nil {
		return err
	}
	c.Driver, c.Env = d, reported
	if f.node.replaced {
		c.Driver = hopeful{d}
	}
	if !f.node.clustered { // a node cannot tell that its job is doomed
		c.Min = cmp.Or(f.min, f.tasks)
	}
	return a.launch(ctx, c)
}

// nameAfter claims the first free name of "program", "program-2" and so on. A job
// that nobody named can do without a claim, as where the home folder is read-only.
func (a *app) nameAfter(program string) (string, *registry.Claim) {
	base := filepath.Base(program)
	if wire.CheckName("name", base+"-00000") != nil {
		base = environ.DefaultJob
	}
	for n, name := 2, base; ; n, name = n+1, fmt.Sprintf("%s-%d", base, n) {
		claim, err := registry.ClaimName(name)
		if errors.Is(err, registry.ErrTaken) {
			continue
		}
		if err != nil {
			a.log.Debug().Err(err).Msg("other commands will not find this job")
		}
		return name, claim
	}
}
