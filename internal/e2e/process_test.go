//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/history"
	"github.com/copse/copse/task"
)

// patience turns a hang into a failure.
const patience = 45 * time.Second

// The test binary plays a driver or a task if one of these variables holds its
// part, in JSON. It takes orders on its standard input, and writes events.
const (
	driverVariable = "E2E_DRIVER"
	taskVariable   = "E2E_TASK"
)

func TestMain(m *testing.M) {
	if part := os.Getenv(driverVariable); part != "" {
		beDriver(decode[driverPart](part))
	} else if part := os.Getenv(taskVariable); part != "" {
		beTask(decode[script](part))
	} else {
		m.Run()
	}
}

func decode[T any](text string) (v T) {
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		panic(err)
	}
	return v
}

// An event is what a process tells the test.
type event struct {
	Kind kind
	entry
	// Text is a driver's address, or the error that a process ended with. Is
	// holds the texts of the sentinels which that error matches.
	Text string
	Is   []string
}

type kind string

const (
	connected kind = "connected" // a driver listens, or a task has reached it
	obeyed    kind = "obeyed"
	committed kind = "committed" // a version's first round
	closed    kind = "closed"    // a version, which the task has outlived
	ended     kind = "ended"
)

func emit(e event) {
	if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
		panic(err)
	}
}

// takeOrders ends the process along with the test's.
func takeOrders(obey func(order string)) {
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		obey(orders.Text())
	}
	os.Exit(1)
}

// A process is the test's end of a driver or a task.
type process struct {
	t      *testing.T
	id     string
	cmd    *exec.Cmd
	orders io.Writer
	stderr bytes.Buffer
	exited chan struct{}
	news   chan struct{}

	mu     sync.Mutex
	events []event
}

func startProcess(t *testing.T, id, variable string, part any, env ...string) *process {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	text, err := json.Marshal(part)
	check(t, err)
	p := &process{t: t, id: id, cmd: exec.Command(self), exited: make(chan struct{}), news: make(chan struct{}, 1)}
	p.cmd.Env = slices.Concat(os.Environ(), env, []string{variable + "=" + string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0"})
	p.cmd.Stderr = &p.stderr
	p.orders, err = p.cmd.StdinPipe()
	check(t, err)
	stdout, err := p.cmd.StdoutPipe()
	check(t, err)
	check(t, p.cmd.Start())
	go p.listen(stdout)
	t.Cleanup(p.dismiss)
	return p
}

func (p *process) listen(stdout io.Reader) {
	defer close(p.exited)
	for events := json.NewDecoder(stdout); ; {
		var e event
		if events.Decode(&e) != nil {
			_ = p.cmd.Wait() // ProcessState has the result
			return
		}
		p.mu.Lock()
		p.events = append(p.events, e)
		p.mu.Unlock()
		select {
		case p.news <- struct{}{}:
		default:
		}
	}
}

// dismiss shows, after a failure, what the process logged and where it was.
func (p *process) dismiss() {
	if !p.t.Failed() {
		p.kill()
		return
	}
	_ = p.cmd.Process.Signal(syscall.SIGQUIT)
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	if <-p.exited; p.stderr.Len() > 0 {
		p.t.Logf("%s, %v:\n%s", p.id, p.cmd.ProcessState, &p.stderr)
	}
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(sig))
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// told returns the events of one kind so far.
func (p *process) told(k kind) []event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.events), func(e event) bool { return e.Kind != k })
}

// await returns the latest event of a kind, once those so far satisfy ready.
func (p *process) await(k kind, ready func([]event) bool) event {
	p.t.Helper()
	timeout := time.After(patience)
	for gone := false; ; {
		events := p.told(k)
		if len(events) > 0 && ready(events) {
			return events[len(events)-1]
		}
		if gone {
			p.t.Fatalf("%s has exited (%v) and not %s as it should: %+v", p.id, p.cmd.ProcessState, k, p.told(ended))
		}
		select {
		case <-p.news:
		case <-p.exited:
			gone = true
		case <-timeout:
			p.t.Fatalf("%s has not %s as it should after %v: %+v", p.id, k, patience, events[max(len(events)-3, 0):])
		}
	}
}

func (p *process) awaitAny(k kind) event {
	p.t.Helper()
	return p.await(k, func([]event) bool { return true })
}

// order returns once the process has obeyed.
func (p *process) order(order string) {
	p.t.Helper()
	before := len(p.told(obeyed))
	_, err := fmt.Fprintln(p.orders, order)
	check(p.t, err)
	p.await(obeyed, func(events []event) bool { return len(events) > before })
}

// wantExit waits for the process to exit with a status, which is -1 for a signal.
func (p *process) wantExit(status int) {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s is still running after %v", p.id, patience)
	}
	if p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%s ended with %v, want status %d: %+v", p.id, p.cmd.ProcessState, status, p.told(ended))
	}
}

// wantError waits for the process to fail, and returns the text of its error.
// The sentinel may be nil.
func (p *process) wantError(sentinel error, mentions ...string) string {
	p.t.Helper()
	e := p.awaitAny(ended)
	outcome := history.ComputationError
	switch {
	case errors.Is(sentinel, groupcomm.ErrDriverLost) || errors.Is(sentinel, groupcomm.ErrExpelled):
		outcome = history.IOError
	case p.id == "the driver":
	case errors.Is(sentinel, groupcomm.ErrTooFewTasks) || slices.Contains(e.Is, groupcomm.ErrAborted.Error()) ||
		errors.Is(sentinel, groupcomm.ErrStateLost) && !strings.Contains(e.Text, p.id+" finds"):
		outcome = history.GroupFailure
	}
	p.wantExit(task.Result{Outcome: outcome}.ExitStatus())
	if sentinel != nil && !slices.Contains(e.Is, sentinel.Error()) {
		p.t.Errorf("%s's error is not %q: %s", p.id, sentinel, e.Text)
	}
	wantMentions(p.t, e.Text, mentions...)
	return e.Text
}
