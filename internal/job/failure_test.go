package job

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/copse/copse/internal/protocol/commit"
	"github.com/copse/copse/internal/protocol/fault"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// formShared is form for a group that newcomers can enter.
func (r *harness) formShared(group string) {
	for version := range uint64(2) {
		for _, id := range "abc" {
			r.sendStatus(id, group, &wire.Status{Version: version, Entered: version > 0, Entry: &wire.Entry{State: "model"}})
		}
	}
}

// freeze lets time pass in which a is silent, and b says so when asked. Gossip misses nobody.
func (r *harness) freeze(d time.Duration) {
	for range d / commit.TickInterval {
		r.passWithReports(commit.TickInterval, "bc")
		r.hearPingResult(r.runs['b'], &wire.PingResult{Incarnation: 'a'})
	}
}

func TestSilenceLimit(t *testing.T) {
	for name, c := range map[string]struct {
		minimum, restarts int
		set, want         time.Duration
	}{
		"the group can shrink":   {2, 0, 0, 3500 * time.Millisecond},
		"the task can restart":   {3, 1, 0, 3500 * time.Millisecond},
		"the job needs the task": {3, 0, 0, time.Minute},
		"the user wants longer":  {2, 0, 20 * time.Second, 20 * time.Second},
		"the user wants less":    {3, 0, 5 * time.Second, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			r := newHarness(t, c.minimum)
			r.rules.SilenceLimit, r.restartsLeft["a"] = c.set, c.restarts
			r.formShared("x")
			r.freeze(c.want - commit.TickInterval)
			want(t, "just in time", r.Standing().Silent)
			r.freeze(answerTime + 2*commit.TickInterval)
			want(t, "too late", r.Standing().Silent, "a")
		})
	}
}

func TestWaitForANeededTaskIsLogged(t *testing.T) {
	r := newHarness(t, 3)
	r.form("x")
	r.freeze(9 * time.Second)
	want(t, "warnings", r.warnings,
		"a on host h is frozen or cut off: it has not been heard for 4 s; the job cannot go on without it, and so waits up to 60 s")
}

func TestEndedGroupsCountTowardsNoLimit(t *testing.T) {
	r := newHarness(t, 3)
	for i := range MaxGroups + 10 {
		name := fmt.Sprint("phase-", i)
		r.form(name)
		if r.groups[name] == nil || !r.groups[name].Begun() {
			t.Fatalf("group %s did not begin", name)
		}
		for _, id := range "abc" {
			r.sendStatus(id, name, &wire.Status{Version: 1, Entered: true, Departure: wire.NewDeparture("", topology.Left, "")})
		}
		if r.Over() {
			t.Fatalf("the job is over after group %s", name)
		}
	}
	if n := len(r.groups); n > shownEnded+1 || len(r.runs['a'].asked) > n {
		t.Errorf("the job keeps %d groups, and a run %d", n, len(r.runs['a'].asked))
	}
}

func TestJobThatCannotSucceedEndsAllItsGroups(t *testing.T) {
	r := newHarness(t, 2)
	r.rules.Common = nil
	r.addGroup(&wire.GroupState{Name: "train", Rules: &wire.Rules{Size: 3, Min: 2, Max: 3, PatienceMs: 1e6}})
	r.addGroup(&wire.GroupState{Name: "score", Rules: &wire.Rules{Size: 2, Min: 2, Max: 2, PatienceMs: 1e6, Members: []string{"a", "c"}}})
	r.formShared("train")
	r.restartsLeft = map[string]int{"a": 1, "b": 1, "c": 1}
	r.die("c", errors.New("signal: killed"))
	r.ready()
	if err := r.Failure(); err != nil {
		t.Fatalf("the job has failed although c may be restarted: %v", err)
	}
	r.restartsLeft["c"] = 0
	r.ready()
	if err := r.Failure(); !errors.Is(err, fault.ErrTooFewTasks) || err.Error() != "c died (signal: killed)" || !r.Over() {
		t.Errorf("the job is over: %v, with %v", r.Over(), err)
	}
}

func TestGroupOfAnEarlierDriverIsNeverStartedAnew(t *testing.T) {
	for source, hear := range map[string]func(*harness, *wire.Entry){
		"a launcher": func(r *harness, e *wire.Entry) {
			r.HearIntent(&wire.Intent{Name: "node 1", Job: 7, Stateful: map[string]*wire.Entry{"x": e}})
		},
		"a member": func(r *harness, e *wire.Entry) {
			r.Hello(&wire.Peer{Id: "d", Incarnation: 'd', Job: 7})
			r.sendStatus('d', "x", &wire.Status{Version: 4, Entered: true, Entry: e})
		},
	} {
		t.Run(source, func(t *testing.T) {
			r := newHarness(t, 2)
			hear(r, &wire.Entry{State: "model"})
			r.formShared("x")
			if err := r.Failure(); !errors.Is(err, fault.ErrStateLost) {
				t.Errorf("without a checkpoint, the job's failure is %v", err)
			}

			r = newHarness(t, 2)
			hear(r, &wire.Entry{State: "model", Checkpoint: true})
			r.formShared("x")
			if origin := r.groups["x"].State().Version.GetOrigin(); origin != wire.Origin_ORIGIN_CHECKPOINT || r.Failure() != nil {
				t.Errorf("with one, the origin is %v, and the failure %v", origin, r.Failure())
			}
		})
	}
}

func TestFailedSaveIsInTheStatus(t *testing.T) {
	r := newHarness(t, 3)
	r.form("x")
	r.hearProgress(r.runs['a'], &wire.Progress{Positions: []*wire.Position{{Seat: 'a', SaveFailure: "the disk is full"}}})
	var texts []string
	for _, p := range r.Status(true).Problems {
		texts = append(texts, p.Text)
	}
	want(t, "problems", texts, "a on host h: the disk is full; it will try again")
}
