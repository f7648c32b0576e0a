package store

import (
	"cmp"
	"slices"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/protocol/wire"
)

// These bound a record. One with too many events loses those in its middle.
const (
	maxEvents = 64
	maxCounts = 1024
)

// merge applies a change to a record. Changes come from a task, its launcher and
// its driver, and may be repeated: so the first word stands, and counts only grow.
func merge(r, change *wire.RunRecord) {
	r.Job, r.Execution, r.Task = cmp.Or(r.Job, change.Job), cmp.Or(r.Execution, change.Execution), cmp.Or(r.Task, change.Task)
	r.Incarnation, r.Host, r.Backoff = cmp.Or(r.Incarnation, change.Incarnation), cmp.Or(r.Host, change.Host), cmp.Or(r.Backoff, change.Backoff)
	if r.Outcome == "" {
		r.Outcome, r.Error = change.Outcome, cmp.Or(r.Error, change.Error)
	}
	for _, e := range change.Events {
		addEvent(r, e)
	}
	if change.Usage != nil {
		r.Usage = cmp.Or(r.Usage, &wire.Usage{})
		mergeUsage(r.Usage, change.Usage)
	}
}

func addEvent(r *wire.RunRecord, e *wire.RunEvent) {
	repeat := slices.ContainsFunc(r.Events, func(old *wire.RunEvent) bool { return old.Kind == e.Kind && old.Detail == e.Detail })
	if isHeard(e) && r.Outcome != "" || !isHeard(e) && repeat {
		return
	}
	// Any event shows just as well when the run was last heard of.
	r.Events = append(slices.DeleteFunc(r.Events, isHeard), e)
	if len(r.Events) > maxEvents {
		r.Events = slices.Delete(r.Events, maxEvents/2, maxEvents/2+1)
	}
}

func isHeard(e *wire.RunEvent) bool { return e.Kind == string(history.Heard) }

func mergeUsage(u, change *wire.Usage) {
	u.BytesSent, u.BytesReceived = max(u.BytesSent, change.BytesSent), max(u.BytesReceived, change.BytesReceived)
	if change.CollectiveTime.AsDuration() > u.CollectiveTime.AsDuration() {
		u.CollectiveTime = change.CollectiveTime
	}
	u.Inputs = mergeSorted(u.Inputs, change.Inputs, (*wire.InputUsage).GetName, func(old, input *wire.InputUsage) {
		old.Examples, old.Bytes = max(old.Examples, input.Examples), max(old.Bytes, input.Bytes)
	})
	u.Contributions = mergeSorted(u.Contributions, change.Contributions, (*wire.Contribution).GetGroup, func(old, c *wire.Contribution) {
		old.Steps = max(old.Steps, c.Steps)
		if cmp.Or(cmp.Compare(c.Version, old.Version), cmp.Compare(c.Step, old.Step)) > 0 {
			old.Version, old.Step, old.Time = c.Version, c.Step, c.Time
		}
	})
}

func mergeSorted[T any](items, changes []T, name func(T) string, update func(old, change T)) []T {
	for _, change := range changes {
		i, found := slices.BinarySearchFunc(items, name(change), func(item T, wanted string) int { return cmp.Compare(name(item), wanted) })
		if found {
			update(items[i], change)
		} else if len(items) < maxCounts {
			items = slices.Insert(items, i, change)
		}
	}
	return items
}
