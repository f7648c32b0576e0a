//go:build cluster && linux

package hosts

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait for a process.
const patience = 60 * time.Second

// A process runs on a host. If the test fails, its output is shown.
type process struct {
	t      *testing.T
	name   string
	pid    int
	news   chan struct{}
	exited chan struct{}
	err    error // set before exited is closed

	mu  sync.Mutex
	out strings.Builder
}

func (h *host) start(args ...string) *process {
	t, cmd := h.lab.t, h.command(args...)
	p := &process{t: t, name: h.name, news: make(chan struct{}, 1), exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p, p, time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.pid = cmd.Process.Pid
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	secret := h.lab.secret
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
		if strings.Contains(p.output(), secret) {
			t.Errorf("%s printed the secret", p.name)
		}
		if t.Failed() {
			t.Logf("%s: %s: %v\n%s", p.name, strings.Join(args, " "), p.err, p.summary())
		}
	})
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.news <- struct{}{}:
	default:
	}
	return p.out.Write(b)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

// summary is the output with only the first of each run of like commits, and cut
// to its end.
func (p *process) summary() string {
	const most = 40
	lines := slices.CompactFunc(strings.Split(p.output(), "\n"), func(a, b string) bool {
		x, y := commitLine.FindStringSubmatch(a), commitLine.FindStringSubmatch(b)
		return x != nil && y != nil && x[2] == y[2]
	})
	return strings.Join(lines[max(0, len(lines)-most):], "\n")
}

// await returns the first match of a pattern in the output, once there is one.
func (p *process) await(pattern string) []string {
	p.t.Helper()
	return p.awaitFrom(0, pattern)
}

// awaitNext is await for what has yet to be printed.
func (p *process) awaitNext(pattern string) {
	p.t.Helper()
	p.awaitFrom(len(p.output()), pattern)
}

func (p *process) awaitFrom(offset int, pattern string) []string {
	p.t.Helper()
	re, timeout := regexp.MustCompile(pattern), time.After(patience)
	for running := true; ; {
		if match := re.FindStringSubmatch(p.output()[offset:]); match != nil {
			return match
		}
		if !running {
			p.t.Fatalf("%s ended without printing %q", p.name, pattern)
		}
		select {
		case <-p.news:
		case <-p.exited:
			running = false
		case <-timeout:
			p.t.Fatalf("%s has not printed %q after %v", p.name, pattern, patience)
		}
	}
}

func (p *process) wait() error {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s has not ended after %v", p.name, patience)
	}
	return p.err
}

func succeed(processes ...*process) {
	for _, p := range processes {
		p.t.Helper()
		if err := p.wait(); err != nil {
			p.t.Fatalf("%s failed: %v", p.name, err)
		}
	}
}

// fails waits for a failure whose output matches every pattern.
func (p *process) fails(patterns ...string) {
	p.t.Helper()
	if p.wait() == nil {
		p.t.Fatalf("%s succeeded", p.name)
	}
	for _, pattern := range patterns {
		p.await(pattern)
	}
}
