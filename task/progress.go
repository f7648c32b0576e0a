package task

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/member"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/transport/control"
)

const (
	// maxNames bounds the inputs, and the groups, that a record lists. The rest share otherNames.
	maxNames   = 256
	otherNames = "(others)"
	// maxStacks bounds the text of the goroutines' stacks.
	maxStacks = 4 << 20
)

// A reporter calls report at intervals, and whenever it is woken.
type reporter struct {
	woken   chan struct{}
	stopped context.Context
	cancel  context.CancelFunc
	running *sync.WaitGroup
}

func newReporter() reporter {
	stopped, cancel := context.WithCancel(context.Background())
	return reporter{make(chan struct{}, 1), stopped, cancel, new(sync.WaitGroup)}
}

func (r reporter) start(report func()) {
	r.running.Go(func() {
		for due := time.Tick(wire.ProgressInterval); ; report() {
			select {
			case <-r.stopped.Done():
				return
			case <-due:
			case <-r.woken:
			}
		}
	})
}

func (r reporter) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (r reporter) stop() {
	r.cancel()
	r.running.Wait()
}

// usage is what a task counts for its record, beyond what its groups do.
type usage struct {
	began  time.Time
	events []*wire.RunEvent
	inputs map[string]*inputCount
	// left sums up the groups that the task has forgotten.
	left groupTotals
}

func newUsage() usage {
	return usage{began: time.Now(), inputs: map[string]*inputCount{}, left: groupTotals{work: map[string]*wire.Contribution{}}}
}

type inputCount struct{ examples, bytes atomic.Uint64 }

// groupTotals is the sum of some members' progress.
type groupTotals struct {
	member.Totals
	work map[string]*wire.Contribution // by group
}

// add takes in a member's progress, which must be later than any other of its group.
func (s *groupTotals) add(p member.Progress) {
	s.Sent, s.Received, s.Time = s.Sent+p.Sent, s.Received+p.Received, s.Time+p.Time
	w := p.Work
	if w == nil {
		return
	}
	if s.work[w.Group] == nil && len(s.work) >= maxNames {
		w.Group = otherNames
	}
	w.Steps += s.work[w.Group].GetSteps()
	s.work[w.Group] = w
}

func (t *Task) countOf(input string) *inputCount {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.usage.inputs
	if counts[input] == nil && len(counts) >= maxNames {
		input = otherNames
	}
	if counts[input] == nil {
		counts[input] = &inputCount{}
	}
	return counts[input]
}

// note adds an event to the run's record.
func (t *Task) note(kind history.EventKind, detail string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage.events = append(t.usage.events, record.NewEvent(kind, detail))
	t.reporter.wake()
}

// report tells the driver of the task's progress.
func (t *Task) report() {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &wire.Progress{Events: t.usage.events, UptimeNs: int64(time.Since(t.usage.began))}
	sum := groupTotals{t.usage.left.Totals, maps.Clone(t.usage.left.work)}
	for _, g := range t.groups {
		progress := g.Progress()
		sum.add(progress)
		if progress.Position != nil {
			p.Positions = append(p.Positions, progress.Position)
		}
	}
	p.Usage = &wire.Usage{
		BytesSent: sum.Sent, BytesReceived: sum.Received, CollectiveTime: durationpb.New(sum.Time),
		Contributions: slices.Collect(maps.Values(sum.work)),
	}
	for name, count := range t.usage.inputs {
		p.Usage.Inputs = append(p.Usage.Inputs, &wire.InputUsage{Name: text.Safe(name), Examples: count.examples.Load(), Bytes: count.bytes.Load()})
	}
	t.control.Report(p)
}

// arguments matches those of a call in a stack. They may be the task's data, which is not an admin's to see.
var arguments = regexp.MustCompile(`(?m)\([^()\n]+\)$`)

func (t *Task) stacks() *wire.Stacks {
	text := make([]byte, maxStacks)
	text = arguments.ReplaceAll(text[:runtime.Stack(text, true)], []byte("(...)"))
	stacks := &wire.Stacks{Goroutines: strings.ToValidUTF8(string(text), "?")}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(t.groups)) {
		stacks.Calls = append(stacks.Calls, t.groups[name].RecentCalls()...)
	}
	return stacks
}

// History queries the job's history, which also has the earlier executions of a job
// with this name, where its driver keeps them. ctx must last for as long as the
// answer is read. A task that runs alone has no driver, and its history is empty.
func (t *Task) History(ctx context.Context, q history.Query) (*history.Answer, error) {
	read := record.Reader(func(q *wire.HistoryQuery) iter.Seq2[*wire.HistoryPage, error] {
		return func(yield func(*wire.HistoryPage, error) bool) {
			if t.admin == nil {
				yield(&wire.HistoryPage{CompleteSince: timestamppb.Now()}, nil)
				return
			}
			for page, err := range t.admin.History(ctx)(q) {
				if err != nil {
					err = outcomeError{fmt.Errorf("reading the job's history: %w", control.Plain(err)), ErrDataSource}
				}
				if !yield(page, err) {
					return
				}
			}
		}
	})
	return read.Answer(q)
}
