package study

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/copse/copse/driver/study"
	"github.com/copse/copse/driver/study/report"
	"github.com/copse/copse/driver/study/search"
	"github.com/copse/copse/internal/cli/app"
	"github.com/copse/copse/internal/cli/render"
)

// A studyDocument is a study as --json prints it.
type studyDocument struct {
	Name   string          `json:"name"`
	State  study.State     `json:"state"`
	Reason string          `json:"reason,omitempty"`
	Best   *trialDocument  `json:"best"`
	Trials []trialDocument `json:"trials,omitzero"`
}

type trialDocument struct {
	Name       string                   `json:"name"`
	State      study.State              `json:"state"`
	Reason     string                   `json:"reason,omitempty"`
	Parameters map[string]any           `json:"parameters"`
	Metrics    map[string]search.Number `json:"metrics"`
	Model      string                   `json:"model,omitempty"`
	Workers    []study.Worker           `json:"workers"`
}

func (f *studyFlags) document(r *study.Record) studyDocument {
	d := studyDocument{Name: r.Spec.Name, State: r.State, Reason: r.Reason, Trials: f.trialDocuments(r, r.Trials)}
	if best := r.Best(); best != nil {
		d.Best = &d.Trials[best.Number-1]
	}
	return d
}

func (f *studyFlags) trialDocuments(r *study.Record, trials []study.Trial) []trialDocument {
	documents := []trialDocument{}
	for _, t := range trials {
		d := trialDocument{t.Name(), t.State, t.Reason, map[string]any{}, t.Metrics, f.model(r, t), t.Workers}
		for _, p := range r.Spec.Parameters {
			value := t.Values[p.Name]
			d.Parameters[p.Name] = value
			if _, err := strconv.ParseFloat(value, 64); err == nil && p.Type != search.Categorical && json.Valid([]byte(value)) {
				d.Parameters[p.Name] = json.RawMessage(value)
			}
		}
		documents = append(documents, d)
	}
	return documents
}

// model returns where the trial's model is, as seen from the working folder.
func (f *studyFlags) model(r *study.Record, t study.Trial) string {
	if t.Model != "" && t.Worker().Name == study.Local {
		return filepath.Join(f.dir, r.Spec.Name, t.Model)
	}
	return t.Model
}

// list goes on past a study that it cannot read.
func (f *studyFlags) list() error {
	names, err := study.List(f.dir)
	documents, rows := []studyDocument{}, [][]string{{"NAME", "STATE", "ALGORITHM", "BEST", "BEGAN", "TRIALS"}}
	for _, name := range names {
		r, readErr := study.Read(f.dir, name)
		if readErr != nil {
			err = errors.Join(err, readErr)
			continue
		}
		d, best := f.document(r), "-"
		d.Trials = nil
		if d.Best != nil {
			best = objectiveOf(r, *r.Best())
		}
		documents = append(documents, d)
		rows = append(rows, []string{name, string(r.State), r.Spec.Algorithm.Name, best, r.Created.Local().Format("2006-01-02 15:04"), countByState(r)})
	}
	if f.json {
		return errors.Join(err, app.PrintJSON(documents))
	}
	return errors.Join(err, app.Show(render.Table(rows)))
}

func (f *studyFlags) show(r *study.Record) error {
	if f.json {
		return app.PrintJSON(f.document(r))
	}
	return app.Show(trialTable(r, r.Trials, "NOTES", notesOn) + "\n" + f.summary(r))
}

func (f *studyFlags) models(r *study.Record) error {
	switch models := r.Models(); {
	case f.json:
		return app.PrintJSON(f.trialDocuments(r, models))
	case len(models) == 0:
		return app.Show("No trial of " + r.Spec.Name + " has saved a model. A trial does so by writing to $" + report.ModelVariable + ".\n")
	default:
		return app.Show(trialTable(r, models, "MODEL", func(t study.Trial) string { return f.model(r, t) }))
	}
}

// summary tells how the study stands, and gives its best trial with every digit.
func (f *studyFlags) summary(r *study.Record) string {
	text := fmt.Sprintf("Study %s: %s", r.Spec.Name, r.State)
	if r.Reason != "" {
		text += ", since " + render.Line(r.Reason)
	}
	text += "\nTrials: " + countByState(r) + "\n"
	best := r.Best()
	if best == nil {
		return text
	}
	var rows [][]string
	for _, name := range metricsOf(r, *best) {
		rows = append(rows, []string{"  metric", name, fmt.Sprint(best.Metrics[name])})
	}
	for _, p := range r.Spec.Parameters {
		rows = append(rows, []string{"  parameter", p.Name, best.Values[p.Name]})
	}
	if best.Model != "" {
		rows = append(rows, []string{"  model", "", f.model(r, *best)})
	}
	return text + "Best: " + best.Name() + "\n" + render.Table(rows)
}

// metricsOf names the metrics that any of the trials has, in the spec's order.
func metricsOf(r *study.Record, trials ...study.Trial) (names []string) {
	reported := map[string]search.Number{r.Spec.Objective.Metric: 0}
	for _, t := range trials {
		maps.Copy(reported, t.Metrics)
	}
	for _, name := range slices.Concat(r.Spec.Objective.Metrics(), slices.Sorted(maps.Keys(reported))) {
		if _, ok := reported[name]; ok && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func trialTable(r *study.Record, trials []study.Trial, lastTitle string, last func(study.Trial) string) string {
	metrics := metricsOf(r, trials...)
	titles := slices.Concat([]string{"TRIAL", "STATE"}, metrics)
	for _, p := range r.Spec.Parameters {
		titles = append(titles, p.Name)
	}
	rows := [][]string{append(titles, "TIME", lastTitle)}
	for _, t := range trials {
		row := []string{t.Name(), string(t.State)}
		for _, name := range metrics {
			row = append(row, briefMetric(t, name))
		}
		for _, p := range r.Spec.Parameters {
			row = append(row, briefValue(t, p))
		}
		rows = append(rows, append(row, timeOf(t), last(t)))
	}
	return render.Table(rows)
}

func briefMetric(t study.Trial, name string) string {
	if value, ok := t.Metrics[name]; ok {
		return fmt.Sprintf("%.6g", value)
	}
	return "-"
}

func briefValue(t study.Trial, p search.Parameter) string {
	if x, err := strconv.ParseFloat(t.Values[p.Name], 64); err == nil && p.Type == search.Double && p.Step == 0 {
		return fmt.Sprintf("%.4g", x)
	}
	return t.Values[p.Name]
}

func objectiveOf(r *study.Record, t study.Trial) string {
	return r.Spec.Objective.Metric + "=" + briefMetric(t, r.Spec.Objective.Metric)
}

func timeOf(t study.Trial) string {
	switch w := t.Worker(); {
	case t.State == study.Running:
		return time.Since(w.Started).Round(time.Second).String()
	case w.Ended.IsZero():
		return "-"
	default:
		return w.Ended.Sub(w.Started).Round(10 * time.Millisecond).String()
	}
}

func notesOn(t study.Trial) string {
	notes := slices.Clone(t.Worker().Losses)
	if len(t.Workers) > 1 {
		notes = append(notes, fmt.Sprint("attempt ", len(t.Workers)))
	}
	if t.Reason != "" {
		notes = append(notes, t.Reason)
	}
	return strings.Join(notes, "; ")
}

// countByState returns a phrase such as "2 succeeded, 1 failed".
func countByState(r *study.Record) string {
	var counts []string
	for _, state := range []study.State{study.Succeeded, study.Stopped, study.Failed, study.Interrupted, study.Running} {
		if n := r.Count(state); n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", state))
		}
	}
	return cmp.Or(strings.Join(counts, ", "), "none")
}
