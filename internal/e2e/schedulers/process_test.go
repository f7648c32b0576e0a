//go:build cluster && linux

package schedulers

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

const (
	// patience turns a hang into a failure.
	patience = time.Minute
	poll     = 20 * time.Millisecond
)

// A process runs in the background, and shows its output if the test fails.
type process struct {
	*exec.Cmd
	t      *testing.T
	log    string
	exited chan struct{}
}

func start(t *testing.T, command ...string) *process {
	t.Helper()
	p := &process{exec.Command(command[0], command[1:]...), t, filepath.Join(t.TempDir(), "log"), make(chan struct{})}
	log, err := os.Create(p.log)
	check(t, err)
	defer log.Close()
	p.Stdout, p.Stderr = log, log
	check(t, p.Start())
	go func() {
		defer close(p.exited)
		_ = p.Wait() // ProcessState has the result
	}()
	t.Cleanup(func() {
		_ = p.Process.Kill()
		<-p.exited
		if output := p.output(); t.Failed() && output != "" {
			t.Logf("%s wrote:\n%s", p, output[max(0, len(output)-4000):])
		}
	})
	return p
}

// run returns the output of a command that must succeed.
func run(t *testing.T, command ...string) string {
	t.Helper()
	return start(t, command...).reap(0)
}

func (p *process) output() string { return read(p.t, p.log) }

// reap waits for an exit status, which is -1 for a signal, and returns the output.
func (p *process) reap(status int) string {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s is still running", p)
	}
	if p.ProcessState.ExitCode() != status {
		p.t.Fatalf("%s: %v, want %d", p, p.ProcessState, status)
	}
	return p.output()
}

// await waits until the output matches.
func (p *process) await(pattern string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	eventually(p.t, "output that matches "+pattern, func() bool { return expression.MatchString(p.output()) })
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for begun := time.Now(); !happened(); time.Sleep(poll) {
		if time.Since(begun) > patience {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// match returns the last submatch of a pattern that must match.
func match(t *testing.T, pattern, text string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("no match for %s in:\n%s", pattern, text)
	}
	return found[len(found)-1]
}
