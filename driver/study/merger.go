package study

import (
	"cmp"
	"maps"
	"slices"
)

// A metricMerger makes one curve of what a group's tasks report for one metric.
//
// It takes the leader's samples. Other tasks may report the same steps, or values of
// their own, so their samples are held back. Those count only where a task was ahead of
// a leader that is lost, or if no leader ever reports.
type metricMerger struct {
	source string // the leader whose samples are taken; "" until one has reported
	taken  int    // how many samples have been taken
	others map[string]*heldSamples
	// recent holds the last values taken. A new source may repeat as many of them as it
	// is behind, since what it printed before it became the leader can be read afterwards.
	recent []float64
	behind int
}

// heldSamples are those that a task has reported while it was not the source.
type heldSamples struct {
	count  int
	latest []sample
}

// maxHeld bounds the samples of one task that are held back.
const maxHeld = 10_000

// after returns the samples that follow the first n.
func (h *heldSamples) after(n int) []sample {
	return h.latest[len(h.latest)-min(max(h.count-n, 0), len(h.latest), maxHeld):]
}

// add returns the samples that are now known to count.
func (m *metricMerger) add(task, leader string, s sample) []sample {
	h := cmp.Or(m.others[task], &heldSamples{})
	switch task {
	case m.source:
		return m.take(nil, s)
	case leader:
		m.source, m.behind = task, 0
		if h.count > 0 {
			m.behind = m.taken - h.count
		}
		delete(m.others, task)
		return m.take(h.after(m.taken), s)
	}
	h.count, h.latest = h.count+1, append(h.latest, s)
	h.latest, m.others[task] = h.after(m.taken), h
	return nil
}

// take accepts the samples by which the source was ahead, and then s unless it is a repeat.
// A task that joined late is behind too, but its values differ from the recent ones.
func (m *metricMerger) take(samples []sample, s sample) []sample {
	if m.behind > 0 && m.behind <= len(m.recent) && m.recent[len(m.recent)-m.behind] == s.value {
		m.behind--
		return nil
	}
	samples = append(samples, s)
	for _, s := range samples {
		m.recent = append(m.recent, s.value)
	}
	m.taken, m.behind, m.recent = m.taken+len(samples), 0, m.recent[max(len(m.recent)-maxHeld, 0):]
	return samples
}

// end returns the samples that count once all tasks have ended: if the source is lost,
// those of the task that got furthest.
func (m *metricMerger) end(lost map[string]bool) []sample {
	if m.source != "" && !lost[m.source] || len(m.others) == 0 {
		return nil
	}
	tasks := slices.Sorted(maps.Keys(m.others))
	furthest := slices.MaxFunc(tasks, func(a, b string) int { return m.others[a].count - m.others[b].count })
	return m.others[furthest].after(m.taken)
}
