package store

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/protocol/wire"
)

// Save makes the changes and additions durable, all of them or none, and returns
// the number of the history's last event.
func (s *Store) Save(changes job.State, a job.Additions) (lastEvent uint64, err error) {
	err = s.update(func(t *txn) {
		t.saveState(changes)
		if !a.Gap.IsZero() {
			t.moveEdge(a.Gap.UnixMilli())
		}
		for _, change := range a.Runs {
			t.changeRecord(change)
		}
		for _, e := range a.Events {
			t.addEvent(e)
		}
		lastEvent = t.history.LastEvent
	})
	return lastEvent, err
}

// NextExecution returns one that follows all those in the history.
func (s *Store) NextExecution(now time.Time) (next *wire.Execution, err error) {
	next = &wire.Execution{Number: 1, FirstEvent: 1, Started: timestamppb.New(now.Truncate(time.Millisecond))}
	if s.db != nil {
		err = s.view(func(t *txn) { next.Number, next.FirstEvent = t.history.Executions+1, t.history.LastEvent+1 })
	}
	return next, err
}

func (t *txn) addEvent(e *wire.Event) {
	if t.history.LastEvent == 0 && e.Time.AsTime().Before(t.history.CompleteSince.AsTime()) {
		t.history.CompleteSince = e.Time // it was created with its first event, not its first write
	}
	t.history.LastEvent++
	t.history.Executions = max(t.history.Executions, e.Execution)
	e.Number = t.history.LastEvent
	t.put(eventBucket, numberKey(e.Number), e)
	if e.Topology != nil {
		t.putBytes(versionBucket, timeKey(nil, millis(e.Time), e.Number), nil)
	}
}

// These marks let an index answer a query without the records.
const (
	contributed = 1 << iota
	ended
)

func (t *txn) changeRecord(change *wire.RunRecord) {
	r, key := &wire.RunRecord{Number: change.Number}, numberKey(change.Number)
	if t.get(recordBucket, key, r) {
		t.unindex(r)
	}
	merge(r, change)
	if len(r.Events) == 0 {
		return // it adds to a record that has been pruned
	}
	t.put(recordBucket, key, r)
	var marks byte
	if len(r.Usage.GetContributions()) > 0 {
		marks |= contributed
	}
	if r.Outcome != "" {
		marks |= ended
	}
	t.putBytes(timeBucket, timeKey(nil, lastTime(r), r.Number), []byte{marks})
	t.putBytes(taskBucket, timeKey(taskPrefix(r.Task), lastTime(r), r.Number), []byte{marks})
}

func (t *txn) unindex(r *wire.RunRecord) {
	t.delete(timeBucket, timeKey(nil, lastTime(r), r.Number))
	t.delete(taskBucket, timeKey(taskPrefix(r.Task), lastTime(r), r.Number))
}

// lastTime is that of the record's latest event, even if the clock was set back.
func lastTime(r *wire.RunRecord) (ms int64) {
	for _, e := range r.Events {
		ms = max(ms, millis(e.Time))
	}
	return ms
}

func millis(t *timestamppb.Timestamp) int64 { return t.AsTime().UnixMilli() }

// moveEdge notes that the history is complete only from a time on.
func (t *txn) moveEdge(ms int64) {
	if ms > millis(t.history.CompleteSince) {
		t.history.CompleteSince = timestamppb.New(time.UnixMilli(ms))
	}
}
