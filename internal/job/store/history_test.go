package store

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
)

// created returns a store whose history began at 100 ms.
func created(t testing.TB) *Store {
	t.Helper()
	s, err := Temporary()
	check(t, err)
	t.Cleanup(func() { s.Close() })
	_, err = s.Save(sample(), job.Additions{Events: []*wire.Event{{Time: at(100), Execution: 1}}})
	check(t, err)
	return s
}

func runChange(number uint64, task string, times ...int64) *wire.RunRecord {
	r := &wire.RunRecord{Number: number, Task: task, Execution: 1}
	for _, ms := range times {
		r.Events = append(r.Events, &wire.RunEvent{Time: at(ms), Kind: fmt.Sprint("at ", ms)})
	}
	return r
}

func add(t testing.TB, s *Store, changes ...*wire.RunRecord) {
	t.Helper()
	_, err := s.Save(job.State{}, job.Additions{Runs: changes})
	check(t, err)
}

// read returns all pages as one.
func read(t testing.TB, s *Store, q *wire.HistoryQuery) *wire.HistoryPage {
	t.Helper()
	all := &wire.HistoryPage{}
	for page, err := range s.Reader(1)(q) {
		check(t, err)
		all.CompleteSince, all.Runs, all.Topologies = page.CompleteSince, append(all.Runs, page.Runs...), append(all.Topologies, page.Topologies...)
	}
	return all
}

func wantRuns(t *testing.T, s *Store, q *wire.HistoryQuery, completeSince int64, want ...uint64) {
	t.Helper()
	page := read(t, s, q)
	var got []uint64
	for _, r := range page.Runs {
		got = append(got, r.Number)
	}
	if !slices.Equal(got, want) || millis(page.CompleteSince) != completeSince {
		t.Errorf("%v: got %v, complete since %d; want %v, since %d", q, got, millis(page.CompleteSince), want, completeSince)
	}
}

func TestBoundsAreInclusiveAndApplyToTheLastEvent(t *testing.T) {
	s := created(t)
	wantRuns(t, s, &wire.HistoryQuery{}, 100)
	add(t, s, runChange(1, "a", 500, 700), runChange(2, "ab", 900, 1000), runChange(3, "a", 800, 2001))
	wantRuns(t, s, &wire.HistoryQuery{}, 100, 3, 2, 1)
	wantRuns(t, s, &wire.HistoryQuery{Since: at(1000), Until: at(2000)}, 100, 2)
	wantRuns(t, s, &wire.HistoryQuery{Since: at(1000)}, 100, 3, 2)
	wantRuns(t, s, &wire.HistoryQuery{Until: at(1000)}, 100, 2, 1)
	wantRuns(t, s, &wire.HistoryQuery{Since: at(701), Until: at(999)}, 100)
	wantRuns(t, s, &wire.HistoryQuery{Since: at(-5), Until: at(-1)}, 100)
	wantRuns(t, s, &wire.HistoryQuery{Task: "a"}, 100, 3, 1)
	wantRuns(t, s, &wire.HistoryQuery{Limit: 2}, 100, 3, 2)

	later := at(1000)
	later.Nanos++
	wantRuns(t, s, &wire.HistoryQuery{Since: later}, 100, 3)

	_, err := s.Reader(1).Answer(history.Query{Since: time.UnixMilli(2), Until: time.UnixMilli(1)})
	if err == nil || !strings.Contains(err.Error(), "is after its end") {
		t.Errorf("a start after the end gave %v", err)
	}
}

func TestLastContributionIsTheNewestRunWithAStep(t *testing.T) {
	s := created(t)
	contributing := func(r *wire.RunRecord) *wire.RunRecord {
		r.Usage = &wire.Usage{Contributions: []*wire.Contribution{{Group: "g", Version: 1, Step: 1}}}
		return r
	}
	add(t, s, contributing(runChange(1, "a", 500)), contributing(runChange(2, "a", 600)), runChange(3, "a", 700), runChange(4, "b", 800))
	wantRuns(t, s, &wire.HistoryQuery{Task: "a", LastContribution: true}, 100, 2)
	wantRuns(t, s, &wire.HistoryQuery{Task: "a", LastContribution: true, Until: at(599)}, 100, 1)
	wantRuns(t, s, &wire.HistoryQuery{Task: "b", LastContribution: true}, 100)
}

func TestChangesMayComeTwiceAndOutOfOrder(t *testing.T) {
	s, p, state := created(t), record.Process{ID: "a", Record: 1}, &wire.JobState{Name: "job", Execution: &wire.Execution{Number: 1}}
	progress := func(sent, step uint64) *wire.RunRecord {
		change := p.Event(history.Heard, "")
		change.Usage = &wire.Usage{BytesSent: sent, Contributions: []*wire.Contribution{{Group: "g", Version: 1, Step: step, Steps: step}}}
		return change
	}
	failed := p.Event(history.Ended, "")
	failed.Outcome, failed.Error = string(history.IOError), "the disk is full"
	for i, change := range []*wire.RunRecord{
		p.Event(history.Started, ""), progress(10, 1), progress(30, 3), p.Event(history.Started, ""), failed,
		progress(20, 2), p.Exit(errors.New("exit status 74")), p.Restart(time.Second),
	} {
		a := job.Additions{Runs: []*wire.RunRecord{change}}
		a.Stamp(state, time.UnixMilli(int64(200+i)))
		add(t, s, a.Runs...)
		if got := read(t, s, &wire.HistoryQuery{Ended: true}).Runs; len(got) != min(i/4, 1) {
			t.Errorf("after change %d, the runs that have ended are %v", i, got)
		}
	}
	ms := func(n int64) time.Time { return time.UnixMilli(n).UTC() }
	want := history.Run{
		Job: "job", Execution: 1, Task: "a", Outcome: history.IOError, Error: "the disk is full", BytesSent: 30, Backoff: time.Second,
		Events: []history.Event{
			{Time: ms(200), Kind: history.Started},
			{Time: ms(204), Kind: history.Ended},
			{Time: ms(206), Kind: history.Exited, Detail: "exit status 74"},
			{Time: ms(207), Kind: history.Restarting, Detail: "in 1s"},
		},
		Inputs: []history.Input{}, Contributions: []history.Contribution{{Group: "g", Version: 1, Step: 3, Steps: 3, Time: ms(202)}},
	}
	answer, err := s.Reader(0).Answer(history.Query{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]history.Run{want}, collect(t, answer.Runs)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func collect[T any](t *testing.T, records iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for r, err := range records {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, r)
	}
	return all
}

func TestRecordThatChangesIsReadOnce(t *testing.T) {
	s := created(t)
	const n = 300
	for i := range uint64(n) {
		r := runChange(i+1, "a", 1000+int64(i))
		r.Error = strings.Repeat("x", 4000)
		add(t, s, r)
	}
	seen, pages := map[uint64]int{}, 0
	for page, err := range s.Reader(1)(&wire.HistoryQuery{}) {
		check(t, err)
		pages++
		for _, r := range page.Runs {
			seen[r.Number]++
		}
		add(t, s, runChange(uint64(pages), "a", 5000), runChange(n, "a", 6000+int64(pages)))
	}
	if len(seen) != n || seen[n] != 1 || pages < 3 {
		t.Errorf("%d pages had %d of %d records, and the newest %d times", pages, len(seen), n, seen[n])
	}
}

func TestPruningMovesTheEdgeAndSparesTheState(t *testing.T) {
	s := created(t)
	prune := func(before, bytes int64) {
		t.Helper()
		for more := true; more; {
			var err error
			more, err = s.Prune(time.UnixMilli(before), bytes)
			check(t, err)
		}
		state := job.NewState()
		check(t, s.view(func(t *txn) {
			t.verify()
			t.loadState(&state)
		}))
		if diff := cmp.Diff(sample(), state, protocmp.Transform()); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
	add(t, s, runChange(1, "a", 200), runChange(2, "a", 150, 400), runChange(3, "b", 500))
	_, err := s.Save(job.State{}, job.Additions{Events: []*wire.Event{{Time: at(300), Topology: &wire.TopologyRecord{Version: 1}}}})
	check(t, err)

	prune(100, 1<<20)
	wantRuns(t, s, &wire.HistoryQuery{}, 100, 3, 2, 1)
	prune(400, 1<<20)
	wantRuns(t, s, &wire.HistoryQuery{}, 301, 3, 2)
	wantRuns(t, s, &wire.HistoryQuery{Task: "nobody"}, 301)
	if _, err := s.Events(1); err == nil || err.Error() != "events 1 to 2 are no longer kept" || read(t, s, &wire.HistoryQuery{}).Topologies != nil {
		t.Errorf("events that are pruned gave %v", err)
	}
	prune(0, 120)
	wantRuns(t, s, &wire.HistoryQuery{}, 401, 3)

	var many []*wire.RunRecord
	for i := range uint64(maxPruned + 10) {
		many = append(many, runChange(10+i, "c", 600))
	}
	add(t, s, many...)
	prune(0, 0)
	wantRuns(t, s, &wire.HistoryQuery{}, 601)
}

// BenchmarkNarrowQuery reads 100 records at a random time, from 100,000 and from a
// million in turns, and reports the ratio.
func BenchmarkNarrowQuery(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int64{100_000, 1_000_000}
	stores, took := make([]*Store, 2), make([]time.Duration, 2)
	for i, size := range sizes {
		stores[i] = created(b)
		var batch []*wire.RunRecord
		for n := range size {
			r := sampleHistory().Runs[0]
			r.Number, r.Task, r.Events[0].Time, r.Events[1].Time = random.Uint64(), fmt.Sprint("task-", n%1000), at(999+n), at(1000+n)
			if batch = append(batch, r); len(batch) == 10_000 {
				add(b, stores[i], batch...)
				batch = nil
			}
		}
	}
	for b.Loop() {
		for i, size := range sizes {
			since, start := 1000+random.Int64N(size-100), time.Now()
			if page := read(b, stores[i], &wire.HistoryQuery{Since: at(since), Until: at(since + 99)}); len(page.Runs) != 100 {
				b.Fatalf("got %d records", len(page.Runs))
			}
			took[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(took[0].Microseconds())/float64(b.N), "µs/100k")
	b.ReportMetric(float64(took[1].Microseconds())/float64(b.N), "µs/1M")
	b.ReportMetric(float64(took[1])/float64(took[0]), "ratio")
}
