package record

import (
	"fmt"
	"iter"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/protocol/wire"
)

// A Reader answers a query with one page or more, or with an error.
type Reader func(*wire.HistoryQuery) iter.Seq2[*wire.HistoryPage, error]

// Answer returns the answer as users see it.
func (read Reader) Answer(q history.Query) (*history.Answer, error) {
	if q.Limit < 0 {
		return nil, fmt.Errorf("the query's limit is %d", q.Limit)
	}
	neither := &wire.HistoryQuery{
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
	a.Runs = records(a, read(runs), (*wire.HistoryPage).GetRuns, publicRun)
	a.Topologies = records(a, read(topologies), (*wire.HistoryPage).GetTopologies, publicTopology)
	return a, nil
}

func bound(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// records yields one kind of record from the pages, and keeps the answer's CompleteSince up to date.
func records[P, R any](a *history.Answer, pages iter.Seq2[*wire.HistoryPage, error], of func(*wire.HistoryPage) []R, public func(R) P) iter.Seq2[P, error] {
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
				if !yield(public(r), nil) {
					return
				}
			}
		}
	}
}

func publicRun(r *wire.RunRecord) history.Run {
	u := r.Usage
	return history.Run{
		Job: r.Job, Execution: int(r.Execution), Task: r.Task, Incarnation: r.Incarnation, Host: r.Host,
		Outcome: history.Outcome(r.Outcome), Error: r.Error, Backoff: r.Backoff.AsDuration(),
		BytesSent: u.GetBytesSent(), BytesReceived: u.GetBytesReceived(), CollectiveTime: u.GetCollectiveTime().AsDuration(),
		Events: convert(r.Events, func(e *wire.RunEvent) history.Event {
			return history.Event{Time: e.Time.AsTime(), Kind: history.EventKind(e.Kind), Detail: e.Detail}
		}),
		Inputs: convert(u.GetInputs(), func(i *wire.InputUsage) history.Input {
			return history.Input{Name: i.Name, Examples: i.Examples, Bytes: i.Bytes}
		}),
		Contributions: convert(u.GetContributions(), func(c *wire.Contribution) history.Contribution {
			return history.Contribution{Group: c.Group, Version: c.Version, Step: c.Step, Time: c.Time.AsTime(), Steps: c.Steps}
		}),
	}
}

func publicTopology(t *wire.TopologyRecord) history.Topology {
	return history.Topology{
		Execution: int(t.Execution), Group: t.Group, Version: t.Version, Time: t.Time.AsTime(), Leader: t.Leader, Cause: t.Cause,
		Members: convert(t.Members, func(m *wire.MemberRecord) history.Member {
			return history.Member{ID: m.Id, Incarnation: m.Incarnation, Host: m.Host, Parent: int(m.Parent)}
		}),
		Joined: append([]string{}, t.Changes.GetJoined()...),
		Left: convert(t.Changes.GetLeft(), func(d *wire.Departure) history.Departure {
			return history.Departure{ID: d.Id, Reason: d.Why().String(), Detail: d.Detail}
		}),
	}
}

// convert never returns nil, so that JSON has a list where a list is due.
func convert[A, B any](items []A, f func(A) B) []B {
	converted := make([]B, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}
