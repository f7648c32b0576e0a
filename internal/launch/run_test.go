//go:build unix

package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

// A testRun is a run whose tasks are test tasks.
type testRun struct {
	taskListener
	driver  fakeDriver
	log     strings.Builder
	signals chan os.Signal
	cancel  context.CancelFunc
	wait    func() error
}

func startRun(t *testing.T, c Config) *testRun {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	p := &testRun{signals: make(chan os.Signal, 1), cancel: cancel}
	result := make(chan error, 1)
	p.wait = sync.OnceValue(func() error { return <-result })
	t.Cleanup(func() { _ = p.wait() })
	p.taskListener = newTaskListener(t)
	c.Driver, c.Log, c.Signals = &p.driver, zerolog.New(&p.log), p.signals
	c.Program, c.Args, c.Env = self, []string{"task"}, []string{p.env()}
	go func() { result <- Run(ctx, c) }()
	return p
}

// signalUntilEnd is a user who presses Ctrl-C again and again.
func (p *testRun) signalUntilEnd(sig os.Signal) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = p.wait()
	}()
	for {
		select {
		case <-ended:
			return
		case <-time.After(100 * time.Millisecond):
			if len(p.signals) == 0 {
				p.signals <- sig
			}
		}
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func (d *fakeDriver) history() string { return strings.Join(d.calls, ", ") }

func TestStreams(t *testing.T) {
	for unlabelled, wanted := range map[bool][2]string{
		false: {"a | out a b\n", "a | err\n"},
		true:  {"out a b\n", "err"},
	} {
		var stdout, stderr strings.Builder
		d := new(fakeDriver)
		check(t, Run(t.Context(), Config{
			Driver: d, IDs: []string{"a"}, Env: []string{"TASK=overridden", "EXTRA=b"},
			Program: "sh", Args: []string{"-c", "cat; echo out $TASK $EXTRA; printf err >&2"},
			Stdout: &stdout, Stderr: &stderr, Unlabelled: unlabelled, Guard: []string{self, "guard"},
		}))
		want(t, "output", [2]string{stdout.String(), stderr.String()}, wanted)
	}
}

func TestManyTasksLoseNoOutput(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	ids := TaskIDs(256)
	check(t, Run(t.Context(), Config{
		Driver: new(fakeDriver), IDs: ids, Min: len(ids), Program: "sh", Args: []string{"-c", "echo $TASK"},
		Stdout: &out, Guard: []string{self, "guard"},
	}))
	for _, id := range ids {
		want(t, id+"'s lines", strings.Count(out.String(), id+" | "+id+"\n"), 1)
	}
}

func TestImpossibleConfigStartsNothing(t *testing.T) {
	for _, c := range []Config{
		{IDs: []string{"a"}, Min: 2},
		{IDs: []string{"a", "a"}},
		{IDs: []string{"a"}, Guard: []string{filepath.Join(t.TempDir(), "absent")}},
	} {
		d := new(fakeDriver)
		c.Driver, c.Program = d, "true"
		if err := Run(t.Context(), c); err == nil || len(d.calls) > 0 {
			t.Errorf("got %v after %q", err, d.calls)
		}
	}
}

func TestFailedStartIsAnExit(t *testing.T) {
	d := new(fakeDriver)
	err := Run(t.Context(), Config{Driver: d, IDs: []string{"a"}, Restarts: 1, Program: filepath.Join(t.TempDir(), "absent")})
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	want(t, "calls", d.history(), "start a, exit a, start a, exit a, no more, wait")
}

func TestOnlyRestartsAreLogged(t *testing.T) {
	p := startRun(t, Config{IDs: []string{"a"}, Min: 1, Restarts: 2})
	p.next().do("exit 3")
	p.next().do("exit 4")
	p.next().do("exit 5")
	want(t, "result", p.wait(), p.driver.outcome)
	want(t, "status", ExitStatus(p.wait()), 1)
	want(t, "calls", p.driver.history(), "start a, exit a, start a, exit a, start a, no more, exit a, wait")
	want(t, "log", p.log.String(), `{"level":"warn","task":"a","error":"exit status 3","message":"restart 1 of 2"}
{"level":"warn","task":"a","error":"exit status 4","message":"restart 2 of 2 in 100ms"}
`)
}

func TestNoRestartOnceOver(t *testing.T) {
	p := startRun(t, Config{IDs: []string{"a"}, Restarts: 2})
	task := p.next()
	p.driver.locked(func() { p.driver.standing.Over = true })
	task.do("exit 1")
	want(t, "status", ExitStatus(p.wait()), 1)
	want(t, "calls", p.driver.history(), "start a, exit a, no more, wait")
}

func TestPermanentFailureIsNotRestarted(t *testing.T) {
	p := startRun(t, Config{IDs: []string{"a"}, Restarts: 3})
	p.next().do("exit 1")
	task := p.next()
	p.driver.locked(func() { p.driver.unrestartable = []string{"a"} })
	task.do("exit 1")
	want(t, "status", ExitStatus(p.wait()), 1)
	want(t, "restarts left", fmt.Sprint(p.driver.left), "[3 2 0]")
	want(t, "reasons logged", strings.Count(p.log.String(), "not restarting"), 1)
}

func TestFailedJobIsStoppedWithItsFirstCause(t *testing.T) {
	p, cause := startRun(t, Config{IDs: []string{"a"}, Restarts: 3}), errors.New("first cause")
	task := p.next()
	p.driver.locked(func() { p.driver.standing.Failure = cause })
	task.wantSignal(syscall.SIGTERM)
	task.do("exit 4")
	want(t, "result", p.wait(), cause)
	want(t, "restarts left", fmt.Sprint(p.driver.left), "[3 0]")
}

func TestDoomedJobIsStopped(t *testing.T) {
	p := startRun(t, Config{IDs: TaskIDs(2), Min: 2})
	first, second := p.next(), p.next()
	first.do("exit 3")
	second.wantSignal(syscall.SIGTERM)
	second.do("exit 4")
	want(t, "result", p.wait().Error(), "exit status 3")
}

func TestChaosKillsTheExpendable(t *testing.T) {
	p := startRun(t, Config{IDs: TaskIDs(2), Min: 1, Chaos: time.Millisecond})
	victim, bystander := p.next(), p.next()
	id := victim.id
	for range 3 {
		p.driver.locked(func() { p.driver.expendable = []string{"stranger", id} })
		victim.wantDead()
		victim = p.next()
		want(t, "restarted", victim.id, id)
	}
	victim.do("exit 0")
	bystander.do("exit 0")
	want(t, "first exit", p.wait().Error(), "signal: killed")
	want(t, "kills logged", strings.Count(p.log.String(), "chaos: killing"), 3)
	want(t, "reports", strings.Count(p.log.String(), "chaos has ended: kills=3"), 1)
}

func TestSilentTaskIsReplaced(t *testing.T) {
	p := startRun(t, Config{IDs: []string{"a"}, Min: 1, Restarts: 1})
	silent := p.next()
	p.driver.locked(func() { p.driver.silent = []string{"stranger", "a"} })
	silent.wantDead()
	p.next().do("exit 0")
	want(t, "first exit", p.wait().Error(), "signal: killed")
	want(t, "kills logged", strings.Count(p.log.String(), "was expelled"), 1)
}

func TestSignalsReachTasksAndTheirChildren(t *testing.T) {
	p := startRun(t, Config{IDs: []string{"a"}, Restarts: 2})
	task := p.next()
	task.do("child")
	child := p.next()
	for _, sig := range []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGINT} {
		p.signals <- sig
		task.wantSignal(sig)
		child.wantSignal(sig)
	}
	// A copy of the request is not passed on, and kills nobody.
	p.signals <- syscall.SIGTERM
	p.signals <- syscall.SIGUSR1
	task.wantSignal(syscall.SIGUSR1)
	child.wantSignal(syscall.SIGUSR1)
	p.signalUntilEnd(syscall.SIGINT)
	task.wantDead()
	child.wantDead()
	want(t, "kills logged", strings.Count(p.log.String(), "second request to stop") > 0, true)
	want(t, "status", ExitStatus(p.wait()), 130)
	want(t, "calls", p.driver.history(), "start a, stopping, no more, exit a")
}

// A lingeringDriver waits for tasks elsewhere, until the user gives up.
type lingeringDriver struct {
	fakeDriver
	signals chan os.Signal
}

func (d *lingeringDriver) Wait(ctx context.Context) error {
	d.signals <- syscall.SIGHUP
	<-ctx.Done()
	return ctx.Err()
}

func TestSignalEndsTheWaitForTheDriver(t *testing.T) {
	d := &lingeringDriver{signals: make(chan os.Signal)}
	err := Run(t.Context(), Config{Driver: d, IDs: []string{"a"}, Program: "true", Signals: d.signals})
	want(t, "status", ExitStatus(err), 129)
}

func TestSignalBeforeTheStartStartsNothing(t *testing.T) {
	d, signals := &fakeDriver{}, make(chan os.Signal, 2)
	signals <- syscall.SIGUSR1
	signals <- syscall.SIGINT
	err := Run(t.Context(), Config{Driver: d, IDs: []string{"a"}, Program: "true", Signals: signals})
	want(t, "status", ExitStatus(err), 130)
	want(t, "calls", d.history(), "")
}

func TestCancelIsSIGTERM(t *testing.T) {
	p := startRun(t, Config{IDs: []string{"a"}, Restarts: 2})
	task := p.next()
	p.cancel()
	task.wantSignal(syscall.SIGTERM)
	task.do("exit 1")
	want(t, "result", p.wait(), context.Canceled)
}

func TestChildrenEndWithTheTaskAndDaemonsAreNotAwaited(t *testing.T) {
	var out strings.Builder
	p := startRun(t, Config{IDs: []string{"a"}, Stdout: &out})
	task := p.next()
	task.do("child")
	child := p.next()
	task.do("daemon")
	daemon := p.next()
	task.do("print last words\nexit 0")
	check(t, p.wait())
	child.wantDead()
	want(t, "output", out.String(), "a | last words\n")
	daemon.do("exit 0")
	daemon.wantDead()
}

func TestFinishedPipeGivesWhatItHolds(t *testing.T) {
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	defer w.Close()
	_, err = w.WriteString("unread\n")
	check(t, err)
	p := &pipe{file: r}
	p.finish()
	out, err := io.ReadAll(p)
	check(t, err)
	want(t, "output", string(out), "unread\n")
}

// startLauncher runs a launcher as a process, so that the test can mistreat it.
func startLauncher(t *testing.T, stdout *os.File) (*exec.Cmd, taskListener) {
	t.Helper()
	t.Parallel()
	s, cmd, temp := newTaskListener(t), exec.Command(self, "launcher"), t.TempDir()
	cmd.Env, cmd.Stdout = append(os.Environ(), s.env(), "TMPDIR="+temp), stdout
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd, s
}

func TestNothingOutlivesAKilledLauncher(t *testing.T) {
	cmd, s := startLauncher(t, os.Stdout)
	task := s.next()
	task.do("child")
	child := s.next()
	check(t, cmd.Process.Signal(syscall.SIGUSR1)) // passed on only once the guard has been told
	task.wantSignal(syscall.SIGUSR1)
	child.wantSignal(syscall.SIGUSR1)
	check(t, cmd.Process.Kill())
	task.wantDead()
	child.wantDead()
}

func TestGuardActsOnlyIfTheLauncherIsGone(t *testing.T) {
	for _, gone := range []bool{false, true} {
		dir := t.TempDir()
		g, err := startGuard([]string{self, "guard"}, dir)
		check(t, err)
		if gone {
			check(t, g.pipe.Close())
			check(t, g.cmd.Wait())
		} else {
			g.stop()
		}
		_, err = os.Stat(dir)
		want(t, "build removed", errors.Is(err, fs.ErrNotExist), gone)
	}
}

func TestClosedStdoutStopsTheJob(t *testing.T) {
	r, w, err := os.Pipe()
	check(t, err)
	defer w.Close()
	check(t, r.Close())
	cmd, s := startLauncher(t, w)
	task := s.next()
	task.do("print unheard")
	task.wantSignal(syscall.SIGTERM)
	task.do("exit 0")
	_ = cmd.Wait()
	want(t, "status", cmd.ProcessState.ExitCode(), 128+int(syscall.SIGPIPE))
}
