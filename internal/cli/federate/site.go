package federate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/copse/copse/groupcomm/federated"
	"github.com/copse/copse/internal/cli/app"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/transport/control"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/network"
	"github.com/copse/copse/task"
)

// federation is the name of the sites' group, and of their job unless --job gives another.
const federation = "federation"

type siteFlags struct {
	site                          federated.Site
	name, job, driver, secretFile string
	allow                         []string
	patience                      time.Duration
	network.Settings
}

func siteCommand(a *app.App) *cobra.Command {
	var f siteFlags
	cmd := &cobra.Command{
		Use:   "site --data DIR --name NAME [flags]",
		Short: "Serve a data folder to one federated analysis",
		Long: `Join the job of a copse federate that has a source NAME:PATH, answer its requests, and exit.
Either command may be started first. Without --driver, the job is one of yours on this host.

The site serves the files that you name with --file. If you name none, it serves those that
have metadata in a FILE.mtd beside them. The "privacy" in that metadata says what may leave:
"None", "Private", or by default "PrivateAggregation", which lets out the columns' names, the
number of rows, and sums and sums of products that at least --min-rows rows decide.
Everything that leaves is logged.

That is enough for lm and pca. The models kmeans and l2svm need a function that takes the
coordinator's arguments, and each is off until you name it with --allow. A coordinator that
chooses those arguments dishonestly can work out single rows, so allow them only to one
that you trust.`,
		Example:               "  copse site --data /srv/trial --file trial.csv --name north --driver hub.example.org:7420 --secret-file job.secret",
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(); err != nil {
				return err
			}
			a.UsageChecked = true
			return app.Interruptibly(cmd.Context(), func(ctx context.Context) error {
				config, err := siteConfig(ctx, a, &f)
				if err != nil {
					return err
				}
				return serve(ctx, config, f.site).Err
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.site.Data, "data", "", "the `folder` with the site's files")
	flags.StringVar(&f.name, "name", os.Getenv(environ.TaskID), "the site's `name`, as in the source NAME:PATH")
	flags.IntVar(&f.site.MinRows, "min-rows", federated.DefaultMinRows, "the fewest rows that may decide an aggregate")
	flags.StringArrayVar(&f.site.Only, "file", nil, "the `path` of a file to serve, within the folder; may be repeated (default: the files that have a FILE.mtd)")
	flags.StringSliceVar(&f.allow, "allow", nil, "`functions` that the coordinator may call: kmeans, l2svm or both")
	flags.StringVar(&f.driver, "driver", os.Getenv(environ.Driver), "the `address` at which copse federate listens")
	flags.StringVar(&f.job, "job", cmp.Or(os.Getenv(environ.Job), federation), "the job's `name`")
	flags.StringVar(&f.secretFile, "secret-file", "", "a `file` with the job's secret (default: $"+environ.Secret+")")
	flags.DurationVar(&f.patience, "patience", control.DefaultPatience, "how long to wait for copse federate")
	app.RegisterNetwork(cmd, &f.Settings)
	cobra.CheckErr(cmd.MarkFlagDirname("data"))
	return cmd
}

func (f *siteFlags) check() error {
	f.site.Functions = standardFunctions(f.allow...)
	for _, name := range f.allow {
		if _, ok := f.site.Functions[name]; !ok {
			return fmt.Errorf("--allow has %q, and the functions are kmeans and l2svm; lm and pca need none", name)
		}
	}
	switch info, err := os.Stat(f.site.Data); {
	case f.site.Data == "":
		return errors.New("name the site's folder with --data")
	case err != nil:
		return fmt.Errorf("--data: %w", err)
	case !info.IsDir():
		return fmt.Errorf("--data is %s, which is no folder", f.site.Data)
	case f.name == "":
		return errors.New("give the site's name with --name")
	case f.site.MinRows < 1:
		return fmt.Errorf("--min-rows is %d, and must be at least 1", f.site.MinRows)
	case f.patience <= 0:
		return fmt.Errorf("--patience is %v, and must be more than 0", f.patience)
	}
	for _, name := range f.site.Only {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("--file is %s, and must be a path within the folder %s", name, f.site.Data)
		}
		if _, err := os.Stat(filepath.Join(f.site.Data, name)); err != nil {
			return fmt.Errorf("--file: %w", err)
		}
	}
	return cmp.Or(checkSiteName(f.name), text.CheckName("job's name", f.job), app.CheckAddress(f.driver), app.CheckNetwork(f.Settings))
}

// standardFunctions returns those that have one of the names.
func standardFunctions(names ...string) map[string]federated.Function {
	functions := federated.StandardFunctions()
	maps.DeleteFunc(functions, func(name string, _ federated.Function) bool { return !slices.Contains(names, name) })
	return functions
}

func checkSiteName(name string) error {
	if name == coordinator {
		return fmt.Errorf("a site cannot be named %q", name)
	}
	return text.CheckName("site's name", name)
}

// siteConfig waits for a job on this host to make itself known, as a task waits for its driver.
func siteConfig(ctx context.Context, a *app.App, f *siteFlags) (task.Config, error) {
	secret, err := app.ReadSecret(f.secretFile)
	if err != nil {
		return task.Config{}, err
	}
	job, err := app.FindJob(f.job, f.driver, secret)
	if err != nil && f.driver == "" {
		a.Log.Info().Str("job", f.job).Msg("waiting for copse federate on this host; one elsewhere needs --driver")
		for start := time.Now(); err != nil && ctx.Err() == nil && time.Since(start) < f.patience; {
			time.Sleep(app.LookupPoll)
			job, err = app.FindJob(f.job, f.driver, secret)
		}
	}
	return task.Config{
		ID: f.name, Driver: job.Address, Job: job.Name, Secret: job.Secret, Patience: f.patience,
		Network: f.Network, Ports: f.Ports, Advertise: f.Advertise, Log: a.Log,
	}, err
}

func serve(ctx context.Context, config task.Config, site federated.Site) task.Result {
	site.Log = config.Log
	return task.Run(ctx, config, func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, federation)
		if err != nil {
			return err
		}
		site.Log.Info().Str("data", site.Data).Strs("files", site.Only).Strs("functions", slices.Sorted(maps.Keys(site.Functions))).
			Int("min-rows", site.MinRows).Msg("serving")
		return site.Serve(ctx, g)
	})
}

// fileSiteCommand is a site for a plain file. It serves that file and one model's function,
// and logs only when debugging, since whoever reads its log has the file.
func fileSiteCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use: "file-site MODEL [ID FILE]...", Hidden: true, Short: "Be a site of copse federate", DisableFlagParsing: true, Args: cobra.MinimumNArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := task.ConfigFromEnv()
			if err != nil {
				return err
			}
			site := federated.Site{MinRows: federated.DefaultMinRows, Functions: standardFunctions(args[0]), OwnFiles: true}
			for pair := range slices.Chunk(args[1:], 2) {
				if file := pair[len(pair)-1]; pair[0] == config.ID {
					site.Data, site.Only = filepath.Dir(file), []string{filepath.Base(file)}
				}
			}
			a.UsageChecked = true
			if strings.EqualFold(a.LogLevel, "debug") {
				config.Log = a.Log
			}
			err = app.Interruptibly(cmd.Context(), func(ctx context.Context) error { return serve(ctx, config, site).Err })
			if err != nil {
				os.Exit(1) // the driver has the error, and copse federate prints it
			}
			return nil
		},
	}
}
