package study

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/copse/copse/driver/study/search"
)

// A State says where a study, a trial or a worker stands.
type State string

// The states.
const (
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	// Stopped: the trial was ended early, and its result is what it had reached.
	Stopped State = "stopped"
	// Interrupted: the work was broken off, and is done again if the study goes on.
	Interrupted State = "interrupted"
	// Lost: an outside worker fell silent. Its trial is Interrupted.
	Lost State = "lost"
)

// A Record is all that is known of a study at one moment. Records share memory,
// and must not be changed.
type Record struct {
	Spec Spec `json:"spec"`
	// Seed is the setting random_state, or the number that was drawn in its place.
	Seed    uint64    `json:"seed"`
	Created time.Time `json:"created"`
	// State is Running, Interrupted, Succeeded or Failed, and Reason explains the last two.
	State  State   `json:"state"`
	Reason string  `json:"reason,omitempty"`
	Trials []Trial `json:"trials,omitempty"`
}

// A Trial is one choice of parameters, and what came of it.
type Trial struct {
	Number int           `json:"number"` // from 1
	Values search.Values `json:"parameters"`
	// State is that of the last worker, except that it is never Lost.
	State State `json:"state"`
	// Reason says why it failed.
	Reason string `json:"reason,omitempty"`
	// Metrics has each metric's result, which the objective's strategies pick from Curves.
	Metrics map[string]search.Number `json:"metrics"`
	Curves  map[string]search.Curve  `json:"curves"`
	// Model is the path of the model that it saved, if any: one within the study's
	// folder, or whatever an outside worker gave.
	Model string `json:"model,omitempty"`
	// Workers has one entry for each time that the trial was begun.
	Workers []Worker `json:"workers"`
}

// Local is the name of the workers of [Study.Run].
const Local = "local"

// A Worker is one attempt at a trial.
type Worker struct {
	// Name is Local, or what an outside worker calls itself.
	Name    string    `json:"name"`
	State   State     `json:"state"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// Losses tells of the tasks that its group went on without.
	Losses []string `json:"losses,omitempty"`
}

// Name returns "trial-0001" and so on, which is also the name of the trial's folder.
func (t Trial) Name() string { return fmt.Sprintf("trial-%04d", t.Number) }

// Finished reports whether the trial is over for good.
func (t Trial) Finished() bool { return t.HasResult() || t.State == Failed }

// HasResult reports whether the trial has finished with a finite objective.
func (t Trial) HasResult() bool { return t.State == Succeeded || t.State == Stopped }

// Worker returns the last of its workers.
func (t Trial) Worker() *Worker { return &t.Workers[len(t.Workers)-1] }

// Count returns how many trials are in any of the states.
func (r *Record) Count(states ...State) (n int) {
	for _, t := range r.Trials {
		if slices.Contains(states, t.State) {
			n++
		}
	}
	return n
}

// Ranked returns the trials that have a result, the best first.
func (r *Record) Ranked() []Trial {
	ranked := slices.DeleteFunc(slices.Clone(r.Trials), func(t Trial) bool { return !t.HasResult() })
	slices.SortStableFunc(ranked, func(a, b Trial) int { return cmp.Compare(r.loss(a), r.loss(b)) })
	return ranked
}

// Best returns the first of Ranked, or nil.
func (r *Record) Best() (best *Trial) {
	for i, t := range r.Trials {
		if t.HasResult() && (best == nil || r.loss(t) < r.loss(*best)) {
			best = &r.Trials[i]
		}
	}
	return best
}

// Models returns those of Ranked that saved a model.
func (r *Record) Models() []Trial {
	return slices.DeleteFunc(r.Ranked(), func(t Trial) bool { return t.Model == "" })
}

// Ended reports whether the study has succeeded or failed.
func (r *Record) Ended() bool { return r.State == Succeeded || r.State == Failed }

func (r *Record) loss(t Trial) float64 {
	if !t.HasResult() {
		return math.Inf(1)
	}
	return r.Spec.Objective.loss(float64(t.Metrics[r.Spec.Objective.Metric]))
}

// history returns the trials as a Suggester sees them.
func (r *Record) history() []search.Trial {
	history := make([]search.Trial, len(r.Trials))
	for i, t := range r.Trials {
		history[i] = search.Trial{Values: t.Values, Finished: t.Finished(), Loss: r.loss(t)}
	}
	return history
}

// judge ends the study if it is over. exhausted says that the algorithm has
// nothing left to try.
func (r *Record) judge(exhausted bool) {
	objective, limits, best := r.Spec.Objective, r.Spec.Limits, r.Best()
	finished, failed := r.Count(Succeeded, Stopped, Failed), r.Count(Failed)
	over := finished >= limits.Trials || exhausted && finished == len(r.Trials)
	switch {
	case best != nil && objective.Goal != nil && r.loss(*best) <= objective.loss(*objective.Goal):
		r.State, r.Reason = Succeeded, fmt.Sprintf("%s reached the goal, %v", best.Name(), *objective.Goal)
	case limits.Failures > 0 && failed >= limits.Failures:
		r.State, r.Reason = Failed, fmt.Sprintf("the limit on failed trials, %d, is reached; %s", limits.Failures, r.firstFailure())
	case over && best == nil:
		r.State, r.Reason = Failed, "no trial has a result; "+r.firstFailure()
	case finished >= limits.Trials:
		r.State, r.Reason = Succeeded, fmt.Sprintf("the limit on trials, %d, is reached", limits.Trials)
	case over:
		r.State, r.Reason = Succeeded, "the algorithm has nothing left to try"
	}
}

func (r *Record) firstFailure() string {
	for _, t := range r.Trials {
		if t.State == Failed {
			return t.Name() + " failed: " + t.Reason
		}
	}
	return "the algorithm suggested none"
}

// interrupt marks what was running when the study's process ended.
func (r *Record) interrupt() {
	if r.State == Running {
		r.State = Interrupted
	}
	for i := range r.Trials {
		if t := &r.Trials[i]; t.State == Running {
			t.State, t.Worker().State = Interrupted, Interrupted
		}
	}
}
