//go:build unix

package launch

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
)

// patience turns a hang into a failure.
const patience = time.Minute

const (
	floodLine  = "one of the lines that fill the output\n"
	floodLines = 2 * maxBacklog / len(floodLine)
)

var self, _ = os.Executable()

// TestMain lets the test binary act as every process of a job.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "task":
		runTestTask()
	case "guard":
		Guard(os.Stdin)
	case "launcher":
		os.Exit(ExitStatus(runLauncher()))
	default:
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
		goleak.VerifyTestMain(m)
	}
}

// runTestTask is a task that calls the test, does what it is told, and reports the
// signals that it gets. The call ends when the process does.
func runTestTask() {
	conn, err := net.Dial("tcp", os.Getenv("LISTENER"))
	if err != nil {
		panic(err)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append(stopSignals, userSignals...)...)
	fmt.Fprintln(conn, os.Getenv("TASK"))
	go func() {
		for sig := range signals {
			fmt.Fprintln(conn, sig)
		}
	}()
	stdin := bufio.NewReader(os.Stdin)
	for orders := bufio.NewScanner(conn); orders.Scan(); {
		switch verb, arg, _ := strings.Cut(orders.Text(), " "); verb {
		case "print":
			fmt.Println(arg)
		case "flood": // more than the console and the pipe hold
			go fmt.Print(strings.Repeat(floodLine, floodLines))
		case "read":
			line, _ := stdin.ReadString('\n')
			fmt.Fprintf(conn, "%q\n", line)
		case "pid":
			fmt.Fprintln(conn, os.Getpid())
		case "exit":
			status, _ := strconv.Atoi(arg)
			os.Exit(status)
		case "child", "daemon":
			cmd := exec.Command(self, "task")
			cmd.Env = append(os.Environ(), "TASK="+verb)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: verb == "daemon"}
			if err := cmd.Start(); err != nil {
				panic(err)
			}
		}
	}
}

// runLauncher runs one test task as the command would, from a folder like Build's.
func runLauncher() error {
	ForwardSuspend()
	signals, stop := Signals()
	defer stop()
	dir, err := os.MkdirTemp("", buildPrefix())
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "program")
	if err := os.Symlink(self, program); err != nil {
		return err
	}
	return Run(context.Background(), Config{
		Driver: new(fakeDriver), IDs: []string{"a"}, Program: program, Args: []string{"task"},
		Stdin: os.Stdin, Stdout: os.Stdout, Signals: signals, Guard: []string{self, "guard"},
	})
}

// A taskListener is where test tasks call. They exit when the test ends.
type taskListener struct {
	t *testing.T
	*net.TCPListener
}

func newTaskListener(t *testing.T) taskListener {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	check(t, l.SetDeadline(time.Now().Add(patience)))
	return taskListener{t, l}
}

func (s taskListener) env() string { return "LISTENER=" + s.Addr().String() }

// next waits for a test task to start.
func (s taskListener) next() *testTask {
	s.t.Helper()
	conn, err := s.Accept()
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	check(s.t, conn.SetDeadline(time.Now().Add(patience)))
	p := &testTask{t: s.t, conn: conn, says: bufio.NewScanner(conn)}
	p.says.Scan()
	p.id = p.says.Text()
	return p
}

type testTask struct {
	t    *testing.T
	id   string
	conn io.Writer
	says *bufio.Scanner
}

func (p *testTask) do(order string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.conn, order)
	check(p.t, err)
}

func (p *testTask) wantSignal(sig os.Signal) {
	p.t.Helper()
	p.wantAnswer(sig.String())
}

func (p *testTask) wantAnswer(text string) {
	p.t.Helper()
	p.says.Scan()
	if p.says.Text() != text {
		p.t.Fatalf("%s got %q, %v; want %q", p.id, p.says.Text(), p.says.Err(), text)
	}
}

// wantInput has the test task read a line.
func (p *testTask) wantInput(line string) {
	p.t.Helper()
	p.do("read")
	p.wantAnswer(strconv.Quote(line))
}

func (p *testTask) wantDead() {
	p.t.Helper()
	if p.says.Scan() || p.says.Err() != nil {
		p.t.Fatalf("%s is alive: %q, %v", p.id, p.says.Text(), p.says.Err())
	}
}

// A fakeDriver records its calls. The job's outcome is the first failure.
type fakeDriver struct {
	mu            sync.Mutex
	calls         []string
	outcome       error
	standing      Standing
	unrestartable []string
	left          []int    // from RestartsLeft
	expendable    []string // offered once
	silent        []string // likewise
}

func (d *fakeDriver) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *fakeDriver) Report(e job.LauncherEvent) {
	d.mu.Lock()
	defer d.mu.Unlock()
	calls := map[job.LauncherEventKind]string{
		job.Starting: "start " + e.ID, job.Exited: "exit " + e.ID, job.InjectError: "inject " + e.ID,
		job.NoMoreTasks: "no more", job.StoppingAll: "stopping",
	}
	if call, ok := calls[e.Kind]; ok {
		d.calls = append(d.calls, call)
	}
	if e.Kind == job.RestartsLeft {
		d.left = append(d.left, e.Restarts)
	}
	d.outcome = cmp.Or(d.outcome, e.Err)
}

func (d *fakeDriver) Env(p record.Process) []string { return []string{"TASK=" + p.ID} }

func (d *fakeDriver) Poll() (s Standing, start, stop []string) {
	d.locked(func() { s = d.standing })
	return s, nil, nil
}

func (d *fakeDriver) Lists(fresh bool) *wire.Standing {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := &wire.Standing{ChaosTargets: d.expendable, NoChaosTarget: "the test offers none", Silent: d.silent, Unrestartable: d.unrestartable}
	if fresh {
		d.expendable, d.silent = nil, nil
	}
	return s
}

func (d *fakeDriver) Wait(context.Context) error {
	d.locked(func() { d.calls = append(d.calls, "wait") })
	return d.outcome
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
