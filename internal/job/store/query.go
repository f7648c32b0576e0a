package store

import (
	"bytes"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
)

// pageBytes is the size at which a page is full. No transaction outlasts a page,
// so a reader that stops holds up nobody.
const pageBytes = 256 << 10

// Reader returns a way to query the history. live is the execution whose driver
// is running, or 0.
func (s *Store) Reader(live uint32) record.Reader {
	return func(q *wire.HistoryQuery) iter.Seq2[*wire.HistoryPage, error] {
		return func(yield func(*wire.HistoryPage, error) bool) {
			r := reading{query: q, live: live}
			err := q.Check()
			if err == nil {
				err = s.view(r.choose)
			}
			for err == nil {
				page := &wire.HistoryPage{}
				err = s.view(func(t *txn) { r.fill(t, page) })
				if err == nil && (!yield(page, nil) || !page.More) {
					return
				}
			}
			yield(nil, err)
		}
	}
}

// A reading chooses its records at the start, since those that change move in the
// indexes, and could slip past a cursor.
type reading struct {
	query *wire.HistoryQuery
	live  uint32
	// runs and versions hold the numbers that have yet to be read, newest first.
	runs, versions []uint64
	topologies     uint32 // given so far
}

func (r *reading) choose(t *txn) {
	q, limit := r.query, r.query.Limit
	index, prefix := timeBucket, []byte(nil)
	if q.Task != "" {
		index, prefix = taskBucket, taskPrefix(q.Task)
	}
	var marks byte
	if q.LastContribution {
		marks, limit = contributed, 1
	}
	if q.Ended {
		marks |= ended
	}
	if !q.OmitRuns {
		r.runs = t.newest(index, prefix, q, marks, limit)
	}
	if q.Task != "" {
		limit = 0 // only the topology itself shows whether it concerns the task
	}
	if !q.OmitTopologies && !q.LastContribution {
		r.versions = t.newest(versionBucket, nil, q, 0, limit)
	}
}

// newest returns the numbers that an index has within a query's bounds, and with the marks.
func (t *txn) newest(index bucket, prefix []byte, q *wire.HistoryQuery, marks byte, limit uint32) (numbers []uint64) {
	since, end := int64(0), int64(math.MaxInt64)
	if q.Since != nil {
		since = q.Since.AsTime().Add(time.Millisecond - 1).UnixMilli()
	}
	if q.Until != nil {
		end = millis(q.Until) + 1
	}
	for key, value := range t.descending(index, timeKey(prefix, end, 0)) {
		ms, number := splitTimeKey(key)
		if !bytes.HasPrefix(key, prefix) || ms < since || limit > 0 && len(numbers) == int(limit) {
			break
		}
		if marks == 0 || value[0]&marks == marks {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// fill skips what has been pruned meanwhile, as the page's CompleteSince shows.
func (r *reading) fill(t *txn, page *wire.HistoryPage) {
	page.CompleteSince = t.history.CompleteSince
	room := pageBytes
	for ; len(r.runs) > 0 && room > 0; r.runs = r.runs[1:] {
		if run := (&wire.RunRecord{}); t.get(recordBucket, numberKey(r.runs[0]), run) {
			if run.Outcome == "" {
				run.Outcome = string(history.Unknown)
				if run.Execution == r.live {
					run.Outcome = string(history.Running)
				}
			}
			page.Runs, room = append(page.Runs, run), room-proto.Size(run)
		}
	}
	for len(r.versions) > 0 && room > 0 {
		e := &wire.Event{}
		found := t.get(eventBucket, numberKey(r.versions[0]), e)
		r.versions, room = r.versions[1:], room-proto.Size(e)
		if found && concerns(e.Topology, r.query.Task) {
			page.Topologies = append(page.Topologies, e.Topology)
			r.topologies++
			if r.topologies == r.query.Limit {
				r.versions = nil
			}
		}
	}
	page.More = len(r.runs)+len(r.versions) > 0
}

func concerns(t *wire.TopologyRecord, id string) bool {
	return id == "" || slices.ContainsFunc(t.Members, func(m *wire.MemberRecord) bool { return m.Id == id }) ||
		slices.ContainsFunc(t.Changes.GetLeft(), func(d *wire.Departure) bool { return d.Id == id })
}

// A PrunedError says that events are gone.
type PrunedError struct{ From, To uint64 }

func (e *PrunedError) Error() string {
	return fmt.Sprintf("events %d to %d are no longer kept", e.From, e.To)
}

// Events returns a page of events from a number on. If the first are gone, it
// returns the others and a *PrunedError.
func (s *Store) Events(from uint64) (events []*wire.Event, err error) {
	var first uint64
	err = s.view(func(t *txn) {
		room := pageBytes
		for _, value := range t.ascending(eventBucket, numberKey(from)) {
			e := &wire.Event{}
			t.decode(value, e)
			events, room = append(events, e), room-len(value)
			if room <= 0 {
				break
			}
		}
		first = t.history.LastEvent + 1
		if len(events) > 0 {
			first = events[0].Number
		}
	})
	if err != nil {
		return nil, err
	}
	if first > from {
		err = &PrunedError{from, first - 1}
	}
	return events, err
}
