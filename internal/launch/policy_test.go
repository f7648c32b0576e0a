package launch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A policyHarness drives a policy as Run does, on a clock of its own.
type policyHarness struct {
	*policy
	now     time.Time
	effects []string
}

func (r *policyHarness) note(format string, args ...any) {
	r.effects = append(r.effects, fmt.Sprintf(format, args...))
}

func (r *policyHarness) advanceAll() {
	o := r.advance(r.now)
	if len(o.start) > 0 {
		r.note("start %s", strings.Join(o.start, " "))
	}
	if o.noMore {
		r.note("no more")
	}
	if o.thaw != "" {
		r.note("thaw %s", o.thaw)
	}
	if len(o.kill) > 0 {
		r.note("kill %s", strings.Join(o.kill, " "))
	}
	if o.terminate {
		r.note("terminated")
	}
	if r.live() == 0 {
		r.note("done")
	}
}

// testRun returns the effects of one event.
func (r *policyHarness) apply(t *testing.T, event string) string {
	t.Helper()
	r.effects = nil
	switch verb, arg, _ := strings.Cut(event, " "); verb {
	case "begin":
	case "over":
		r.standing.Over = true
	case "lost":
		r.standing.Failure = errors.New("lost")
	case "guest":
		r.standing.Guests++
	case "silent":
		if r.killsExpelled(arg, r.now) {
			r.note("kill %s", arg)
		}
	case "succeed":
		r.ended(arg, nil, false, r.now)
	case "fail":
		r.ended(arg, errors.New("failed"), false, r.now)
	case "interrupt":
		r.note("%v", r.interrupt(syscall.SIGINT, r.now))
	case "terminate":
		r.note("%v", r.interrupt(syscall.SIGTERM, r.now))
	case "chaos", "error", "pause", "freeze":
		f := map[string]fault{"chaos": kill, "error": injectError, "pause": shortFreeze, "freeze": longFreeze}[verb]
		if id, ok := r.pickVictim(f, strings.Fields(arg), r.now); ok {
			r.note("inject %s", id)
		}
	case "patient":
		r.standing.GraceMs = map[string]int64{arg: 58_000} // a minute, with the time to exit
	case "retire":
		r.scale(nil, []string{arg}, r.now)
	case "after":
		pause, _ := time.ParseDuration(arg)
		r.now = r.now.Add(pause)
	case "healthy":
		r.now = r.now.Add(healthyRun)
	case "wake":
		at, ok := r.wake()
		if !ok {
			return "never"
		}
		r.note("%v", at.Sub(r.now))
		r.now = at
	default:
		t.Fatalf("unknown event %q", event)
	}
	r.advanceAll()
	return strings.Join(r.effects, ", ")
}

func TestRetiredTaskIsKilledIfItStaysAndNeverRestarted(t *testing.T) {
	p, now := newPolicy(Config{IDs: []string{"a", "b"}, Restarts: 5}), time.Unix(1, 0)
	p.advance(now)
	told := p.scale([]string{"c"}, []string{"b"}, now)
	started := p.advance(now).start
	at, _ := p.wake()
	killed := p.advance(at).kill
	_, restarted := p.ended("b", errors.New("signal: killed"), false, at)
	if got := fmt.Sprint(told, started, at.Sub(now), killed, restarted, p.live()); got != "[b] [c] 10s [b] false 2" {
		t.Errorf("got %s", got)
	}
}

func TestPolicy(t *testing.T) {
	for _, tc := range []struct {
		name   string
		config Config // for the tasks a, b and c
		script string // lines of "event: effects"
	}{
		{"plain job", Config{Min: 3}, `
			begin: start a b c, no more
			succeed a:
			succeed b:
			wake: never
			succeed c: done`},
		{"over before it began", Config{Min: 3}, `
			over: start a b c, no more`},
		{"doom", Config{Min: 2}, `
			begin: start a b c, no more
			fail a:
			wake: never
			fail b:
			wake: 3s, terminated
			wake: 10s, kill c
			wake: never
			fail c: done`},
		{"a job that has failed is stopped, whatever its minimum", Config{Restarts: 1}, `
			begin: start a b c
			lost: no more
			fail a:
			wake: 3s, terminated`},
		{"a guest makes up for a failure", Config{Min: 3, Restarts: 1}, `
			begin: start a b c
			guest:
			fail a: start a
			fail a:
			wake: never
			fail b: start b
			fail b: no more
			wake: 3s, terminated`},
		{"a silent task may wake, unless it can be replaced", Config{Min: 1, Restarts: 1}, `
			begin: start a b c
			silent stranger:
			silent a: kill a
			fail a: start a
			silent a:
			over:
			silent a: kill a`},
		{"a silent task does not hold up a stop", Config{Min: 1}, `
			begin: start a b c, no more
			silent a:
			interrupt: interrupt
			silent a: kill a`},
		{"doom drops restarts", Config{Min: 3, Restarts: 2}, `
			begin: start a b c
			fail a: start a
			fail a:
			wake: 100ms, start a
			fail b: start b
			fail b:
			fail a: no more
			fail c: done`},
		{"restarts count per task", Config{Min: 1, Restarts: 1}, `
			begin: start a b c
			fail a: start a
			fail a:
			fail b: start b
			fail c: start c, no more`},
		{"a healthy run resets the back-off, not the count", Config{Min: 1, Restarts: 5}, `
			begin: start a b c
			fail a: start a
			fail a:
			wake: 100ms, start a
			fail a:
			wake: 200ms, start a
			healthy:
			fail a: start a
			fail a:
			wake: 100ms, start a
			healthy:
			fail a:
			wake: never`},
		{"success below the minimum is no doom", Config{Min: 3, Restarts: 1}, `
			begin: start a b c
			succeed a: no more
			wake: never
			fail b: start b`},
		{"no restart once over", Config{Min: 1, Restarts: 5}, `
			begin: start a b c
			fail a: start a
			fail a:
			over:
			wake: never
			fail b:
			succeed c: no more, done`},
		{"interrupt", Config{Min: 1, Restarts: 5}, `
			begin: start a b c
			fail a: start a
			fail a:
			interrupt: interrupt, no more
			fail b:
			wake: 10s, kill c
			fail c: done`},
		{"second interrupt", Config{Min: 3}, `
			begin: start a b c, no more
			interrupt: interrupt
			interrupt: <nil>
			after 300ms:
			terminate: <nil>
			interrupt: killed
			after 1s:
			terminate: killed`},
		{"a task has the time that it asked for, even once the driver has forgotten it", Config{Min: 3}, `
			begin: start a b c, no more
			interrupt: interrupt
			patient b:
			patient stranger:
			wake: 10s, kill a c
			wake: 50s, kill b
			wake: never`},
		{"so has one that retires", Config{Min: 1}, `
			begin: start a b c, no more
			patient b:
			retire b:
			wake: 1m0s, kill b`},
		{"a task that outlives an error stays the only victim", Config{Min: 3, Chaos: time.Second}, `
			begin: start a b c
			error a: inject a
			chaos a b:
			after 2s:
			chaos b:
			pause b a: inject a
			wake: 500ms, thaw a
			chaos b:
			after 1m:
			fail a: start a
			chaos b: inject b`},
		{"a short freeze passes, and excuses a failure soon after", Config{Min: 1, Chaos: time.Second}, `
			begin: start a b c
			pause a: inject a
			chaos b:
			wake: 500ms, thaw a
			fail a: start a
			pause a: inject a
			wake: 500ms, thaw a
			after 5s:
			fail a:`},
		{"a long freeze ends in a restart, or passes", Config{Min: 3, Chaos: time.Second}, `
			begin: start a b c
			freeze a: inject a
			silent a: kill a
			fail a: start a
			wake: never
			freeze b: inject b
			wake: 20s, thaw b`},
		{"a frozen task is woken to finish", Config{Min: 1, Chaos: time.Second}, `
			begin: start a b c
			freeze a: inject a
			succeed b: thaw a`},
		{"a frozen task is woken to stop", Config{Min: 1, Chaos: time.Second}, `
			begin: start a b c
			freeze a: inject a
			interrupt: interrupt, no more, thaw a`},
		{"interrupt while certain to fail", Config{Min: 3}, `
			begin: start a b c, no more
			fail a:
			wake: 3s, terminated
			interrupt: interrupt
			wake: 10s, kill b c`},
		{"chaos is free, and takes one at a time", Config{Min: 2, Restarts: 1, Chaos: time.Second}, `
			begin: start a b c
			chaos:
			chaos stranger a: inject a
			chaos b:
			fail a: start a
			chaos a: inject a
			fail a: start a
			fail a: start a
			fail a:
			chaos a b: inject b
			succeed b: no more
			chaos c:`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.config.IDs = []string{"a", "b", "c"}
			r := &policyHarness{policy: newPolicy(tc.config), now: time.Unix(0, 0)}
			for i, line := range strings.Split(strings.TrimSpace(tc.script), "\n") {
				event, want, _ := strings.Cut(strings.TrimSpace(line), ":")
				if got, want := r.apply(t, event), strings.TrimSpace(want); got != want {
					t.Fatalf("line %d, %s: got %q, want %q", i+1, event, got, want)
				}
			}
		})
	}
}

func TestBackoffIsBounded(t *testing.T) {
	p := newPolicy(Config{IDs: []string{"a"}, Restarts: 100})
	var r restart
	for now := time.Unix(0, 0); r.number < 100; now = now.Add(r.delay) {
		p.advance(now)
		r, _ = p.ended("a", errors.New("failed"), false, now)
		if r.number == 0 {
			t.Fatal("the restarts ended early")
		}
	}
	if r.delay != maxBackoff {
		t.Errorf("the last delay is %v, want %v", r.delay, maxBackoff)
	}
}

func TestTaskIDsSortAsNumbers(t *testing.T) {
	for n, last := range map[int]string{1: "task-0000", 10000: "task-9999", 10001: "task-10000"} {
		if ids := TaskIDs(n); len(ids) != n || ids[n-1] != last || !slices.IsSorted(ids) {
			t.Errorf("TaskIDs(%d) runs from %s to %s, want it sorted up to %s", n, ids[0], ids[len(ids)-1], last)
		}
	}
}
