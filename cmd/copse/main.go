// Copse runs jobs whose tasks use collective operations. See copse --help.
package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/text/logging"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/handshake"
)

// An app holds what all commands share.
type app struct {
	logFormat, logLevel string
	log                 zerolog.Logger
	// stderr is what the log writes to. It never blocks.
	stderr *logging.Stream
	// working: the command line was understood, so an error is not one of usage.
	working bool
}

const usageStatus = 2

// startsJob names the commands that start a driver or tasks. copse study has a run too.
var startsJob = []string{"run", "driver", "bench", "federate"}

func main() {
	a := &app{stderr: logging.Open(os.Stderr)}
	cmd, err := a.command().ExecuteC()
	os.Exit(a.report(cmd, err))
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:           "copse",
		Short:         "Run jobs whose tasks use collective operations, and survive their failures",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			// A job that a task's script starts is a job of its own.
			if slices.Contains(startsJob, cmd.Name()) {
				environ.Withdraw()
				launch.ForwardSuspend()
			}
			a.log, err = a.stderr.Logger(a.logFormat, a.logLevel)
			return err
		},
		Version: version(),
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return plainFlagError(err) })
	flags := root.PersistentFlags()
	flags.StringVar(&a.logFormat, "log-format", cmp.Or(os.Getenv(environ.LogFormat), "text"), "log as text or json")
	flags.StringVar(&a.logLevel, "log-level", cmp.Or(os.Getenv(environ.LogLevel), "info"), "the least that is logged: debug, info, warn or error")
	suggest(root, "log-format", "text", "json")
	suggest(root, "log-level", "debug", "info", "warn", "error")

	root.AddCommand(a.federateCommand(), a.siteCommand(), a.fileSiteCommand())
	root.AddCommand(a.runCommand(), a.driverCommand(), a.benchCommand(), benchTaskCommand(),
		a.statusCommand(), a.watchCommand(), a.historyCommand(), a.jobsCommand(),
		a.evictCommand(), a.stacksCommand(), a.scaleCommand(), a.tokenCommand(), a.studyCommand(),
		&cobra.Command{
			Use: "secret", Short: "Print a new secret for a job on several hosts", Args: cobra.NoArgs,
			Example: "  (umask 077 && copse secret > job.secret)",
			Run:     func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), rand.Text()+rand.Text()) },
		},
		&cobra.Command{
			Use: "version", Short: "Print the version", Args: cobra.NoArgs,
			Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "copse version", version()) },
		},
		&cobra.Command{
			Use: "guard", Hidden: true, Short: "Kill a launcher's tasks if it dies",
			Run: func(*cobra.Command, []string) { driver.Guard() },
		})
	return root
}

func plainFlagError(err error) error {
	text, _, _ := strings.Cut(err.Error(), ": strconv.") // which only repeats the value
	return errors.New(text)
}

func suggest(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func version() string {
	number := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		number = info.Main.Version
	}
	return fmt.Sprintf("%s, protocol %d, %s %s/%s", number, handshake.ProtocolVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// report tells of an error, and returns the exit status.
func (a *app) report(cmd *cobra.Command, err error) int {
	defer a.stderr.Flush()
	if err == nil {
		return 0
	}
	message := text.Safe(err.Error())
	interrupt, _ := errors.AsType[*launch.InterruptError](err)
	if interrupt == nil {
		// Why a job failed must not be dropped. A signal, which nothing handles any more, ends the wait.
		<-a.stderr.Drained()
		defer func() { <-a.stderr.Drained() }()
	}
	switch {
	case !a.working:
		fmt.Fprintf(a.stderr, "copse: %s\nRun '%s --help' for usage.\n", message, cmd.CommandPath())
		return usageStatus
	case interrupt != nil && interrupt.Signal == syscall.SIGPIPE: // whoever read the output has had enough
	case a.logFormat == "json":
		a.log.Error().Msg(message)
	default:
		fmt.Fprintln(a.stderr, "copse:", message)
	}
	return launch.ExitStatus(err)
}
