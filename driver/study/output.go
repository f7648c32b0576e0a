package study

import (
	"fmt"
	"strings"
	"sync/atomic"
)

// An outputScanner finds metrics in a trial's output. Launch never writes to both streams
// at once, and writes whole lines.
type outputScanner struct {
	attempt  *Attempt
	parser   parser
	labelled bool // the trial has several tasks
	leaders  func() []string
	mergers  map[string]*metricMerger // by metric
	// lastError is the last line of standard error. A Launch that was stopped may
	// return during a write.
	lastError atomic.Value
}

type stream struct {
	*outputScanner
	stderr bool
}

func (s stream) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		task := ""
		if label, rest, ok := strings.Cut(line, " | "); ok && s.labelled {
			task, line = label, rest
		}
		if s.stderr && strings.TrimSpace(line) != "" {
			s.lastError.Store(line)
		}
		s.scan(task, line)
	}
	return len(text), nil
}

func (o *outputScanner) scan(task, line string) {
	samples, err := o.parser.line(line)
	if call, ok := parseCall(line); ok {
		samples, err = []sample{call}, nil
	}
	if err != nil {
		o.attempt.cancel(err)
	}
	samples = withTimes(samples)
	if len(samples) > 0 && o.labelled {
		samples = o.merge(task, samples)
	}
	if len(samples) > 0 {
		o.attempt.report(samples, true)
	}
}

func (o *outputScanner) merge(task string, samples []sample) (counted []sample) {
	// The driver decides before any task knows, so it knows of a new leader by the time of that leader's first line.
	leader := "task-0000" // in a job without groups
	if leaders := o.leaders(); len(leaders) > 0 {
		leader = leaders[0]
	}
	for _, s := range samples {
		m := o.mergers[s.name]
		if m == nil {
			if len(o.mergers) == maxMetrics {
				return append(counted, s) // for the attempt to refuse
			}
			m = &metricMerger{others: map[string]*heldSamples{}}
			o.mergers[s.name] = m
		}
		counted = append(counted, m.add(task, leader, s)...)
	}
	return counted
}

func (o *outputScanner) end(lost map[string]bool) {
	for _, m := range o.mergers {
		o.attempt.report(m.end(lost), false)
	}
}

// explain adds the program's last message to the failure of its job.
func (o *outputScanner) explain(err error) error {
	lastError, _ := o.lastError.Load().(string)
	if words := strings.TrimSpace(colour.ReplaceAllString(lastError, "")); words != "" {
		return fmt.Errorf("%w; its last message was: %.300s", err, words)
	}
	return err
}
