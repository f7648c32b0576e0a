//go:build unix

package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/cli/render"
)

// A logLine is one of copse's, in JSON.
type logLine struct {
	Message, Task string
	Version       uint64
	Members       int
}

func TestHistoryAccountsForAChaosRun(t *testing.T) {
	for name, commands := range map[string][]string{
		"beside its driver":  {"run -n 4 --min 2 --job j --restarts 1000 --chaos 30ms actor"},
		"in another process": {"driver -n 4 --min 2 --job j", "run -n 4 --join --job j --restarts 1000 --chaos 30ms actor"},
	} {
		t.Run("with the launcher "+name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			copse := func(args string) *exec.Cmd {
				cmd := exec.CommandContext(t.Context(), "copse", strings.Fields(args)...)
				cmd.Dir, cmd.Env = dir, append(os.Environ(), privateHome(dir)...)
				return cmd
			}
			log := runChaos(t, dir, copse, commands)
			var h render.History
			text, err := copse("history --json").Output()
			if err != nil || json.Unmarshal(text, &h) != nil {
				t.Fatalf("%v: %s", err, text)
			}
			compareRuns(t, log, h.Runs)
			compareVersions(t, log, h)
		})
	}
}

// runChaos returns the log of a job in which tasks are killed, and one fails twice.
func runChaos(t *testing.T, dir string, copse func(string) *exec.Cmd, commands []string) (log []logLine) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for _, args := range commands {
		cmd := copse("--log-format json --log-level debug " + args)
		if cmd.Stderr = w; cmd.Start() != nil {
			t.Fatalf("%s does not start", cmd)
		}
		t.Cleanup(func() { _ = cmd.Wait() }) // chaos may strike the leader last of all, and fail the job
	}
	w.Close()
	_ = r.SetReadDeadline(time.Now().Add(patience))
	cue := func(name string) { _ = os.WriteFile(filepath.Join(dir, name), nil, 0o600) }
	kills, restarts, lines := 0, 0, bufio.NewScanner(r)
	for lines.Scan() {
		var line logLine
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			t.Fatalf("%s: %v", lines.Text(), err)
		}
		if log = append(log, line); strings.HasPrefix(line.Message, "chaos: killing") {
			kills++
		} else if strings.HasPrefix(line.Message, "restart") {
			restarts++
		}
		if restarts < 2 { // chaos may strike just as the task takes its cue, and then no restart is spent
			cue("task-0003.exit")
		} else if kills >= 15 {
			cue("stop")
		}
	}
	if lines.Err() != nil || kills < 15 {
		t.Fatalf("after %d kills: %v: %v", kills, lines.Err(), log)
	}
	return log
}

func compareRuns(t *testing.T, log []logLine, runs []history.Run) {
	logged, recorded := map[string]int{}, map[string]int{}
	for _, line := range log {
		switch _, delay, _ := strings.Cut(line.Message, " in "); {
		case strings.HasPrefix(line.Message, "chaos: killing"):
			logged[line.Task+" killed"]++
		case strings.HasPrefix(line.Message, "restart") && delay != "":
			logged[line.Task+" paused "+delay]++
			fallthrough
		case strings.HasPrefix(line.Message, "restart"):
			logged[line.Task+" restarted after failing"]++
		}
	}
	followed := map[string]int{}
	for _, r := range runs {
		has := func(kind history.EventKind) bool {
			return slices.ContainsFunc(r.Events, func(e history.Event) bool { return e.Kind == kind })
		}
		if followed[r.Task]++; has(history.Restarting) {
			followed[r.Task]--
		}
		if has(history.Killed) {
			recorded[r.Task+" killed"]++
		} else if has(history.Restarting) {
			recorded[r.Task+" restarted after failing"]++
		}
		if r.Backoff > 0 {
			recorded[fmt.Sprint(r.Task, " paused ", r.Backoff)]++
		}
		if !has(history.Started) || !has(history.Exited) || r.Outcome != history.Died && r.Outcome != history.Completed {
			t.Errorf("this record is incomplete: %+v", r)
		}
	}
	if !maps.Equal(logged, recorded) {
		t.Errorf("the log has\n%v, and the history\n%v", logged, recorded)
	}
	// Each restart led to a run, unless the job ended first.
	for id, n := range followed {
		if n != 0 && n != 1 || len(followed) != 4 {
			t.Errorf("%s has %d more runs than restarts", id, n)
		}
	}
}

func compareVersions(t *testing.T, log []logLine, h render.History) {
	var logged, recorded []string
	for _, line := range log {
		if line.Version > 0 {
			logged = append(logged, fmt.Sprint(line.Version, " with ", line.Members))
		}
	}
	for _, v := range slices.Backward(h.Topologies) {
		recorded = append(recorded, fmt.Sprint(v.Version, " with ", len(v.Members)))
		for _, m := range v.Members {
			if !slices.ContainsFunc(h.Runs, func(r history.Run) bool { return r.Task == m.ID && r.Incarnation == m.Incarnation }) {
				t.Errorf("%v of version %d has no record", m, v.Version)
			}
		}
		if v.Version > 1 && v.Cause == "" {
			t.Errorf("version %d has no cause", v.Version)
		}
	}
	if !slices.Equal(logged, recorded) || len(logged) < 5 {
		t.Errorf("the log has versions\n%q, and the history\n%q", logged, recorded)
	}
	t.Logf("%d runs and %d versions agree with the log", len(h.Runs), len(h.Topologies))
}
