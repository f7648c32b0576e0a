package wire

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/text"
)

// Check refuses a query that has no answer.
func (q *HistoryQuery) Check() error {
	switch since, until := q.Since.AsTime(), q.Until.AsTime(); {
	case q.Since != nil && q.Until != nil && since.After(until):
		return fmt.Errorf("the query's start, %s, is after its end, %s", since.Format(time.RFC3339Nano), until.Format(time.RFC3339Nano))
	case q.LastContribution && q.Task == "":
		return errors.New("a query for the last contribution needs a task")
	case q.Task != "":
		return text.CheckName("task's id", q.Task)
	}
	return nil
}

// A HistoryReader answers a query with one page or more, or with an error.
type HistoryReader func(*HistoryQuery) iter.Seq2[*HistoryPage, error]

// Answer returns the answer as users see it.
func (read HistoryReader) Answer(q history.Query) (*history.Answer, error) {
	if q.Limit < 0 {
		return nil, fmt.Errorf("the query's limit is %d", q.Limit)
	}
	neither := &HistoryQuery{
		Task: q.Task, Since: bound(q.Since), Until: bound(q.Until), Ended: q.Ended, LastContribution: q.LastContribution,
		Limit: uint32(min(q.Limit, math.MaxInt32)), OmitRuns: true, OmitTopologies: true,
	}
	if err := neither.Check(); err != nil {
		return nil, err
	}
	a := &history.Answer{}
	for page, err := range read(neither) {
		if err != nil {
			return nil, err
		}
		a.CompleteSince = page.CompleteSince.AsTime()
	}
	runs, topologies := proto.CloneOf(neither), proto.CloneOf(neither)
	runs.OmitRuns, topologies.OmitTopologies = false, false
	a.Runs = records(a, read(runs), (*HistoryPage).GetRuns)
	a.Topologies = records(a, read(topologies), (*HistoryPage).GetTopologies)
	return a, nil
}

func bound(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func records[P any, R interface{ Public() P }](a *history.Answer, pages iter.Seq2[*HistoryPage, error], of func(*HistoryPage) []R) iter.Seq2[P, error] {
	return func(yield func(P, error) bool) {
		for page, err := range pages {
			if err != nil {
				yield(*new(P), err)
				return
			}
			if edge := page.CompleteSince.AsTime(); edge.After(a.CompleteSince) {
				a.CompleteSince = edge
			}
			for _, r := range of(page) {
				if !yield(r.Public(), nil) {
					return
				}
			}
		}
	}
}
