package groupcommtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/copse/copse/internal/member"
)

// An audit watches the shared state during one run of a rehearsal. A nil audit
// watches nothing.
type audit struct {
	// stop ends the run, which after a finding may never end by itself.
	stop context.CancelFunc

	mu sync.Mutex
	// states holds the first state that a member had at each moment.
	states    map[moment]memberState
	lastRound map[string]int // by task
	// ends holds, by group, the moment at which its last members ended.
	ends map[string]moment
	// finding is the first mistake with the state, and failure the first task's error.
	finding, failure error
}

// A moment is the start of a round, or with ended set the end of the task whose
// last round that was.
type moment struct {
	group string
	round int
	ended bool
}

func (m moment) String() string {
	if m.ended {
		return "at the end"
	}
	return fmt.Sprint("at the start of round ", m.round)
}

type memberState struct {
	id    string
	state any
}

func newAudit(stop context.CancelFunc) *audit {
	return &audit{stop: stop, states: map[moment]memberState{}, lastRound: map[string]int{}, ends: map[string]moment{}}
}

// body runs a step's body, and checks the shared state on both sides of it.
func (a *audit) body(ctx context.Context, id string, g *member.Group, round int, body func(context.Context) error) error {
	if a == nil {
		return body(ctx)
	}
	before := a.snapshot(g)
	a.compareMembers(moment{g.Name(), round, false}, memberState{id, before})
	err := body(ctx)
	if diff := difference(before, a.snapshot(g)); diff != "" {
		a.report(fmt.Errorf("the body of round %d changed the shared state of group %q at %s; "+
			"a repeated round would do so twice, so change it after Round returns (-before +after):\n%s", round, g.Name(), id, diff))
	}
	return err
}

// finish takes in the shared states of a task whose function has returned nil.
func (a *audit) finish(finished *testTask) {
	if a == nil {
		return
	}
	finished.mu.Lock()
	groups, rounds := maps.Clone(finished.groups), maps.Clone(finished.attempts)
	finished.mu.Unlock()
	for name, g := range groups {
		if rounds[name] > 0 {
			a.compareMembers(moment{name, rounds[name], true}, memberState{finished.id, a.snapshot(g)})
		}
	}
}

// fail takes in the error of a task that no fault has struck.
func (a *audit) fail(id string, err error) {
	if a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.failure = cmp.Or(a.failure, fmt.Errorf("%s failed: %w", id, err))
	}
}

func (a *audit) snapshot(g *member.Group) any {
	state, err := g.Snapshot()
	if err != nil {
		a.report(fmt.Errorf("the shared state of group %q: %w", g.Name(), err))
	}
	return state
}

func (a *audit) compareMembers(m moment, w memberState) {
	a.mu.Lock()
	first, seen := a.states[m]
	if !seen {
		first, a.states[m] = w, w
	}
	a.lastRound[w.id] = max(a.lastRound[w.id], m.round)
	if m.ended && m.round > a.ends[m.group].round {
		a.ends[m.group] = m
	}
	a.mu.Unlock()
	if diff := difference(first.state, w.state); diff != "" {
		a.report(fmt.Errorf("the shared state of group %q differs between members %v (-%s +%s):\n%s", m.group, m, first.id, w.id, diff))
	}
}

func (a *audit) report(finding error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.finding = cmp.Or(a.finding, finding)
	a.stop()
}

// rounds returns the most rounds that any group had.
func (a *audit) rounds() int { return slices.Max(append(slices.Collect(maps.Values(a.lastRound)), 0)) }

// compareResults follows the ends of both runs.
func (a *audit) compareResults(undisturbed *audit, options []gocmp.Option) error {
	for group, end := range undisturbed.ends {
		if diff := difference(undisturbed.states[end].state, a.states[a.ends[group]].state, options...); diff != "" {
			return fmt.Errorf("group %q ends with another shared state (-undisturbed +this run):\n%s", group, diff)
		}
	}
	return nil
}

// difference takes types that marshal themselves field by field, like any other.
func difference(a, b any, options ...gocmp.Option) string {
	everyField := gocmp.Exporter(func(reflect.Type) bool { return true })
	return gocmp.Diff(a, b, everyField, cmpopts.EquateEmpty(), cmpopts.EquateNaNs(), gocmp.Options(options))
}
