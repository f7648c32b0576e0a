package driver

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/commit"
	"github.com/copse/copse/internal/store"
	"github.com/copse/copse/internal/wire"
)

// A rehearsal drives a job without a clock or a network, and keeps its warnings.
// Its tasks are a, b and c, whose incarnations are their letters.
type rehearsal struct {
	*job
	warnings []string
}

func rehearse(t *testing.T, minimum int) *rehearsal {
	t.Helper()
	charter, err := (&Config{Tasks: 3, Min: minimum}).charter()
	if err != nil {
		t.Fatal(err)
	}
	r, state := &rehearsal{}, store.NewState()
	state.Job = &wire.JobState{}
	r.job = newJob(charter, state, zerolog.New(r).Level(zerolog.WarnLevel))
	for _, id := range "abc" {
		r.greet(&wire.Peer{Id: string(id), Incarnation: uint64(id)})
	}
	return r
}

func (r *rehearsal) Write(line []byte) (int, error) {
	var entry struct{ Message string }
	err := json.Unmarshal(line, &entry)
	r.warnings = append(r.warnings, entry.Message)
	return len(line), err
}

func (r *rehearsal) say(id rune, group string, status *wire.Status) {
	status.Group, status.Seat = group, uint64(id)
	r.hearStatus(r.runs[uint64(id)], status)
	r.ready()
}

func (r *rehearsal) form(group string) {
	for version := range uint64(2) {
		for _, id := range "abc" {
			r.say(id, group, &wire.Status{Version: version, Entered: version > 0})
		}
	}
}

func (r *rehearsal) pass(d time.Duration, missed ...uint64) {
	for range d / commit.TickInterval {
		r.tick(missed)
		r.ready()
	}
}

func want(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestLongWaitIsLoggedAcrossGroups(t *testing.T) {
	r := rehearse(t, 3)
	r.form("x")
	r.form("y")
	waiting := func() *wire.Status {
		return &wire.Status{Version: 1, Entered: true, Wait: &wire.Wait{Trace: &wire.Trace{Step: 7, Calls: []*wire.Call{{Kind: "barrier", Length: -1}}}}}
	}
	r.say('a', "x", waiting())
	r.say('b', "x", waiting())
	r.pass(8 * time.Second)
	r.say('c', "y", waiting())
	want(t, "before 10 s", r.warnings)
	r.pass(2 * time.Second)
	want(t, "after 10 s", r.warnings,
		`a, b have waited 10s in barrier, step 7, for c; in group "y", c has waited 2s in barrier, step 7, for a, b`)
}

func TestSilenceTakesAWitness(t *testing.T) {
	r := rehearse(t, 2)
	r.form("x")
	r.pass(time.Minute, 'a', 'b', 'c')
	want(t, "when the driver is cut off", r.standing().Silent)

	r.pass(commit.TickInterval)
	r.pass(commit.TickInterval, 'a')
	r.hearSighting(r.runs['b'], &wire.Sighting{Incarnation: 'a'})
	r.hearSighting(r.runs['a'], &wire.Sighting{Incarnation: 'a', Reached: true})
	r.pass(inquiryTime, 'a')
	want(t, "when the suspect answers", r.standing().Silent)

	r.hearSighting(r.runs['b'], &wire.Sighting{Incarnation: 'a'})
	r.pass(answerTime, 'a')
	want(t, "when it does not", r.standing().Silent, "a")
}

func TestOnlyMembersAboveTheMinimumAreExpendable(t *testing.T) {
	r := rehearse(t, 2)
	want(t, "before the group begins", r.standing().Expendable)
	r.form("x")
	want(t, "with three holders", r.standing().Expendable, "a", "b", "c")
	r.disconnect(r.runs['a'])
	want(t, "with one out of reach", r.standing().Expendable)
	r.exit("a", errors.New("signal: killed"))
	want(t, "at the minimum", r.standing().Expendable)
}

func TestCrashLoopIsLoggedOnce(t *testing.T) {
	r := rehearse(t, 3)
	for _, id := range []string{"d", "d", "e", "d"} {
		r.announce(id)
		r.exit(id, errors.New("exit status 2"))
	}
	r.pass(failureDelay)
	want(t, "warnings", r.warnings, "d died (exit status 2)", "e died (exit status 2)")
}
