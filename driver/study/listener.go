package study

import (
	"fmt"
	"strings"
	"sync/atomic"
)

// A listener finds metrics in a trial's output. Launch never writes to both streams
// at once, and writes whole lines.
type listener struct {
	attempt  *Attempt
	parser   parser
	labelled bool // the trial has several tasks
	leaders  func() []string
	choruses map[string]*chorus // by metric
	// complaint is the last line of standard error. A Launch that was stopped may
	// return during a write.
	complaint atomic.Value
}

type stream struct {
	*listener
	stderr bool
}

func (s stream) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		task := ""
		if label, rest, ok := strings.Cut(line, " | "); ok && s.labelled {
			task, line = label, rest
		}
		if s.stderr && strings.TrimSpace(line) != "" {
			s.complaint.Store(line)
		}
		s.hear(task, line)
	}
	return len(text), nil
}

func (l *listener) hear(task, line string) {
	samples, err := l.parser.line(line)
	if call, ok := parseCall(line); ok {
		samples, err = []sample{call}, nil
	}
	if err != nil {
		l.attempt.edit(func(*Trial) { l.attempt.fail(err) })
	}
	if samples = stamped(samples); len(samples) > 0 && l.labelled {
		samples = l.blend(task, samples)
	}
	if len(samples) > 0 {
		l.attempt.report(samples, true)
	}
}

func (l *listener) blend(task string, samples []sample) (counted []sample) {
	// The driver decides before any task knows, so a new leader's first line finds it in office.
	leader := "task-0000" // in a job without groups
	if leaders := l.leaders(); len(leaders) > 0 {
		leader = leaders[0]
	}
	for _, s := range samples {
		c := l.choruses[s.name]
		if c == nil {
			if len(l.choruses) == maxMetrics {
				return append(counted, s) // for the attempt to refuse
			}
			c = &chorus{parts: map[string]*part{}}
			l.choruses[s.name] = c
		}
		counted = append(counted, c.hear(task, leader, s)...)
	}
	return counted
}

func (l *listener) end(lost map[string]bool) {
	for _, c := range l.choruses {
		l.attempt.report(c.end(lost), false)
	}
}

// explain adds the program's last words to the failure of its job.
func (l *listener) explain(err error) error {
	complaint, _ := l.complaint.Load().(string)
	if words := strings.TrimSpace(colour.ReplaceAllString(complaint, "")); words != "" {
		return fmt.Errorf("%w; its last message was: %.300s", err, words)
	}
	return err
}
