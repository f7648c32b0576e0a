// Package federate has copse federate and copse site, which fit models to rows that stay at their sites.
package federate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/copse/copse/groupcomm/federated"
	"github.com/copse/copse/internal/cli/app"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/transport/control"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/network"
)

// Commands returns the commands of this package.
func Commands(a *app.App) []*cobra.Command {
	return []*cobra.Command{federateCommand(a), siteCommand(a), fileSiteCommand(a)}
}

type federateFlags struct {
	model   string
	target  string
	exclude []string
	k       int
	json    bool
	sources sources

	job, listen, secretFile string
	patience                time.Duration
	network.Settings
}

var models = []string{"lm", "pca", "kmeans", "l2svm"}

const (
	defaultComponents = 3
	defaultClusters   = 10
)

func federateCommand(a *app.App) *cobra.Command {
	var f federateFlags
	cmd := &cobra.Command{
		Use:   "federate lm|pca|kmeans|l2svm [flags] SOURCE...",
		Short: "Fit a model to rows that stay at their sites",
		Long: `Fit one model to the rows of several CSV files, without pooling them.

  lm       least squares of --target on the other columns, with an intercept
  pca      the first K principal components of the standardised columns
  kmeans   K clusters by Lloyd's method, from the first K rows
  l2svm    a linear classifier of --target on the other columns, standardised

A SOURCE is SITE:PATH, a file in the folder of a copse site that this command waits for, or
a plain file of your own, for which it starts a site on this host. A plain file is guarded only
if it has a FILE.mtd. A site gives only aggregates by default: its owner must allow kmeans and
l2svm with --allow, and the first K rows for kmeans with {"privacy": "None"} in FILE.mtd.`,
		Example: `  copse federate lm --target progression north.csv south.csv
  copse federate pca -k 2 --exclude id --listen :7420 --secret-file job.secret north:trial.csv south:trial.csv`,
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return models, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := f.check(cmd, args); err != nil {
				return err
			}
			a.UsageChecked = true
			if f.sources, err = parseSources(args[1:]); err != nil {
				return err
			}
			var result fitted
			err = app.Interruptibly(cmd.Context(), func(ctx context.Context) error {
				return federate(ctx, a, &f, func(ctx context.Context, analysis *federated.Analysis) (err error) {
					result, err = f.fit(ctx, analysis)
					return err
				})
			})
			if err != nil {
				return f.sources.withLogHint(err)
			}
			return result.print(os.Stdout, f.json)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.target, "target", "", "the `column` that lm or l2svm predicts")
	flags.StringArrayVar(&f.exclude, "exclude", nil, "a `column` to leave out; may be repeated")
	flags.IntVarP(&f.k, "k", "k", 0, fmt.Sprintf("the number of components or clusters (default: %d or %d)", defaultComponents, defaultClusters))
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.StringVar(&f.listen, "listen", "", "the `address` at which sites join, such as :7420; beyond loopback it needs a secret (default: a free port on loopback)")
	flags.StringVar(&f.job, "job", federation, "the job's `name`")
	flags.StringVar(&f.secretFile, "secret-file", "", "a `file` with the job's secret (default: $"+environ.Secret+")")
	flags.DurationVar(&f.patience, "patience", control.DefaultPatience, "how long to wait for the sites")
	app.RegisterNetwork(cmd, &f.Settings)
	return cmd
}

func (f *federateFlags) check(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || !slices.Contains(models, args[0]) {
		return errors.New("name the model first: lm, pca, kmeans or l2svm")
	}
	f.model = args[0]
	switch predicts, given := f.model == "lm" || f.model == "l2svm", cmd.Flags().Changed; {
	case len(args) == 1:
		return errors.New("name the sources: files, or SITE:PATH")
	case predicts && f.target == "":
		return fmt.Errorf("name the column that %s is to predict with --target", f.model)
	case predicts && given("k"):
		return fmt.Errorf("-k is for pca and kmeans, and not for %s", f.model)
	case !predicts && given("target"):
		return fmt.Errorf("%s has no target; leave a column out with --exclude", f.model)
	case given("k") && f.k < 1:
		return fmt.Errorf("-k is %d, and must be at least 1", f.k)
	case f.patience <= 0:
		return fmt.Errorf("--patience is %v, and must be more than 0", f.patience)
	}
	return cmp.Or(text.CheckName("job's name", f.job), app.CheckAddress(f.listen), app.CheckNetwork(f.Settings))
}

func (f *federateFlags) fit(ctx context.Context, analysis *federated.Analysis) (fitted, error) {
	data, err := analysis.Read(ctx, f.sources.all, f.exclude...)
	if err != nil {
		return fitted{}, err
	}
	rows, cols := data.Dims()
	result := fitted{rows: rows, sources: len(f.sources.all)}
	switch f.model {
	case "lm":
		result.model, err = federated.LM(ctx, data, f.target)
	case "pca":
		result.model, err = federated.PCA(ctx, data, cmp.Or(f.k, min(defaultComponents, cols)))
	case "kmeans":
		result.model, err = clusterFromHead(ctx, data, cmp.Or(f.k, defaultClusters))
	case "l2svm":
		result.model, err = federated.L2SVM(ctx, data, f.target)
	}
	result.checks = analysis.Checks()
	return result, err
}

func clusterFromHead(ctx context.Context, data *federated.Matrix, k int) (*federated.Clusters, error) {
	if rows, _ := data.Dims(); k > rows {
		return nil, fmt.Errorf("-k is %d, and there are only %d rows", k, rows)
	}
	start, err := data.Head(ctx, k)
	if errors.Is(err, federated.ErrPrivacy) {
		return nil, fmt.Errorf("%w\n"+`kmeans starts from the first %d rows; their owner can allow that with {"privacy": "None"} in FILE.mtd, `+
			"and a copse site also needs --allow kmeans", err, k)
	} else if err != nil {
		return nil, err
	}
	return federated.KMeans(ctx, data, start)
}
