package study

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/copse/copse/driver/study/search"
)

// An Attempt is a worker's hold on one trial. Its methods are safe for concurrent use.
type Attempt struct {
	study  *Study
	number int
	values search.Values
	id     string
	// wanted ends when the work should stop. While the attempt and the study last, its cause
	// is errStoppedEarly, or an error in the reports, which fails the trial.
	wanted context.Context
	cancel context.CancelCauseFunc

	// The study's mu guards the rest.
	heard time.Time
	hint  string // added to the message that the objective was never reported
}

// A sample is one report of a metric.
type sample struct {
	name  string
	value float64
	time  time.Time
}

const (
	modelName = "model"
	maxText   = 2000
)

var (
	errStoppedEarly = errors.New("the trial was stopped early")
	errGone         = errors.New("the worker no longer has its trial: its lease ran out, it has finished, or the study ended or was restarted")
)

// Name returns the trial's name.
func (a *Attempt) Name() string { return Trial{Number: a.number}.Name() }

// Values returns the parameters to try.
func (a *Attempt) Values() search.Values { return maps.Clone(a.values) }

// Folder returns the trial's own folder, which is empty at first.
func (a *Attempt) Folder() string { return a.study.store.path(a.Name()) }

// ModelPath returns where to put a file or folder, for it to be the trial's model.
func (a *Attempt) ModelPath() string { return filepath.Join(a.Folder(), modelName) }

// Report adds a value to a metric's curve. It returns true if the work should stop,
// after which reports no longer count.
func (a *Attempt) Report(metric string, value float64) (stop bool) {
	return a.report([]sample{{metric, value, time.Now()}}, true)
}

func (a *Attempt) savedModel() string {
	if _, err := os.Stat(a.ModelPath()); err != nil {
		return ""
	}
	return a.Name() + "/" + modelName
}

// trial returns the attempt's trial. The caller holds the study's mu.
func (a *Attempt) trial() *Trial { return &a.study.record.Trials[a.number-1] }

// edit changes the trial, for as long as the work on it is wanted.
func (a *Attempt) edit(change func(*Trial)) (stop bool) {
	s := a.study
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.wanted.Err() == nil {
		change(a.trial())
		s.unsaved[a.number] = true
	}
	return a.wanted.Err() != nil
}

// report takes samples that belong together, as those of one line do. live says that
// the work is still going on, so that stopping it would save something.
func (a *Attempt) report(samples []sample, live bool) (stop bool) {
	return a.edit(func(t *Trial) {
		objective, judge := a.study.record.Spec.Objective, false
		for _, s := range samples {
			name := strings.ToValidUTF8(s.name, "?")
			curve, known := t.Curves[name]
			if !known && (len(t.Curves) == maxMetrics || len(name) > maxName) {
				a.cancel(fmt.Errorf("a trial can have %d metrics, with names of up to %d bytes, and %.50q is beyond that", maxMetrics, maxName, name))
				return
			}
			curve = curve.Add(s.time.UTC(), search.Number(s.value))
			t.Curves[name], t.Metrics[name] = curve, objective.result(name, curve)
			judge = judge || live && name == objective.Metric
		}
		if stopper := a.study.options.Stopper; judge && stopper != nil {
			var succeeded []search.Curve
			for _, other := range a.study.record.Trials {
				if other.State == Succeeded {
					succeeded = append(succeeded, other.Curves[objective.Metric])
				}
			}
			if stopper.Stop(t.Curves[objective.Metric], succeeded, objective.Maximize) {
				a.cancel(errStoppedEarly)
			}
		}
	})
}

func (a *Attempt) finish(o outcome) error {
	s := a.study
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempts[a.number] != a || s.life.Err() != nil {
		return errGone
	}
	s.judgeAttempt(a, o)
	return s.commit()
}

// cleanText makes a worker's text fit to store and to send.
func cleanText(text string) string {
	if len(text) > maxText {
		text = text[:maxText] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}
