package job

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

func TestChaosTargets(t *testing.T) {
	shared := &wire.Entry{State: "int"}
	for _, c := range []struct {
		name          string
		minimum       int
		entry         *wire.Entry
		dead          string
		want, whyNone string
	}{
		{"above the minimum", 2, nil, "", "abc", ""},
		{"at the minimum", 2, shared, "a", "", "is changing its members"},
		{"of fixed size", 3, shared, "", "abc", ""},
		{"of fixed size, and short of a member", 3, shared, "a", "", "is changing its members"},
		{"of fixed size, and closed to newcomers", 3, nil, "", "", "takes no newcomer"},
	} {
		r := newHarness(t, c.minimum)
		for version := range uint64(2) {
			for _, id := range "abc" {
				r.sendStatus(id, "x", &wire.Status{Version: version, Entered: version > 0, Entry: c.entry})
			}
		}
		if c.dead != "" {
			r.die(c.dead, errors.New("signal: killed"))
		}
		if ids, whyNone := r.chaosTargets(); strings.Join(ids, "") != c.want || !strings.Contains(whyNone, c.whyNone) {
			t.Errorf("a group %s: got %q and %q", c.name, ids, whyNone)
		}
	}
}

func TestKillAfterTheWorkIsDoneFailsNoJob(t *testing.T) {
	for _, reported := range []bool{false, true} {
		r := newHarness(t, 3)
		r.launch("a")
		r.runs['a'].start, r.starts["a"][0].runs = r.starts["a"][0], []*run{r.runs['a']}
		r.form("x")
		for _, id := range "abc" {
			finish := wire.NewDeparture(string(id), topology.Finished, "")
			r.sendStatus(id, "x", &wire.Status{Version: 1, Entered: true, Departure: finish})
			if reported || id != 'a' {
				r.endRun(r.runs[uint64(id)], &wire.Outcome{Departure: finish})
			}
		}
		r.Report(LauncherEvent{Kind: Exited, Process: record.Process{ID: "a"}, Err: errors.New("signal: killed"), Signalled: true})
		r.ready()
		if err := r.Verdict(); err != nil {
			t.Errorf("with its outcome reported %v: %v", reported, err)
		}
	}
}

func TestEvictedTaskHasItsGrace(t *testing.T) {
	r := newHarness(t, 1)
	r.runs['a'].Peer.GraceMs = time.Minute.Milliseconds()
	r.form("x")
	if err := r.Evict("a", false); err != nil {
		t.Fatal(err)
	}
	r.passWithReports(time.Minute, "abc")
	want(t, "within its grace", r.Standing().Silent)
	r.passWithReports(5*time.Second, "abc")
	want(t, "beyond it", r.Standing().Silent, "a")
}
