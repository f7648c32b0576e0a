package commit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

const patience = time.Minute

var (
	shared       = &wire.Entry{State: "model"}
	checkpointed = &wire.Entry{State: "model", Checkpoint: true}
	stateless    = &wire.Entry{Stateless: true}
)

// A harness is a coordinator and its tasks, joined by streams that deliver only
// when a test lets them settle. Package sim covers the orders of delivery.
type harness struct {
	testing.TB
	entry       *wire.Entry // of the tasks that join from now on
	coordinator *Coordinator
	disk        []byte
	tasks       []*testTask // every incarnation so far

	// busy is the time spent in the coordinator.
	busy time.Duration
	// tap sees each message after its delivery, and each state that is stored.
	tap func(*testTask, proto.Message)
}

// A testTask is one incarnation of a task.
type testTask struct {
	*Member
	peer *wire.Peer
	// A deaf task's directives are lost. An offline one's statuses are too.
	// A frozen one neither fetches blobs nor serves them.
	deaf, offline, frozen bool
	heard                 *wire.Directive
}

func sized(minimum, size, maximum uint32) *wire.Rules {
	return &wire.Rules{Min: minimum, Size: size, Max: maximum, PatienceMs: patience.Milliseconds()}
}

func newHarness(t testing.TB, rules *wire.Rules, entry *wire.Entry) *harness {
	s := &harness{TB: t, entry: entry, tap: func(*testTask, proto.Message) {}}
	s.store(&wire.GroupState{Name: "group", Rules: rules})
	s.restart()
	return s
}

// running returns a harness whose tasks have committed step 0 of version 1.
func running(t testing.TB, rules *wire.Rules, entry *wire.Entry, ids ...string) *harness {
	s := newHarness(t, rules, entry)
	s.join(ids...)
	s.step()
	return s
}

// task returns an id's latest incarnation.
func (s *harness) task(id string) *testTask {
	for _, a := range slices.Backward(s.tasks) {
		if a.id == id {
			return a
		}
	}
	panic("no task " + id)
}

// members returns the tasks that are in a version and within the driver's reach.
func (s *harness) members() []*testTask {
	return slices.DeleteFunc(slices.Clone(s.tasks), func(a *testTask) bool { return a.offline || a.Version() == nil || a.Out() != nil })
}

func (s *harness) join(ids ...string) {
	s.start(ids...)
	s.settle()
}

// start makes tasks that have yet to be heard.
func (s *harness) start(ids ...string) {
	for _, id := range ids {
		n := uint64(len(s.tasks) + 1)
		peer := &wire.Peer{Id: id, Incarnation: n, Host: fmt.Sprint("host-", n/8), Cores: 8, Address: "192.0.2.100:40000"}
		s.tasks = append(s.tasks, &testTask{Member: NewMember("group", id, n, s.entry), peer: peer})
	}
}

// vote has every member enter the step's wave, and returns the wave's notice.
func (s *harness) vote() uint32 {
	s.Helper()
	var notices []uint32
	for _, a := range s.members() {
		notice, ok := a.Vote()
		if !ok {
			s.Fatalf("%s cannot vote", a.id)
		}
		notices = append(notices, notice)
	}
	return slices.Min(notices)
}

// step commits a step at every member.
func (s *harness) step() {
	s.Helper()
	notice := s.vote()
	for _, a := range s.members() {
		a.Commit(nil, notice)
	}
	s.settle()
}

func (s *harness) kill(ids ...string) {
	var victims []*testTask
	for _, id := range ids {
		victims = append(victims, s.task(id))
	}
	s.drive(func() {
		for _, a := range victims {
			a.offline = true
			s.coordinator.Remove(a.peer.Incarnation, wire.NewDeparture(a.id, topology.Died, ""))
		}
	})
	s.settle()
}

func (s *harness) leave(reason topology.Reason, ids ...string) {
	for _, id := range ids {
		s.task(id).Leave(reason, "")
	}
	s.settle()
}

func (s *harness) abort(id string) {
	s.task(id).Abort(wire.NewCause(wire.Kind_KIND_ABORTED, []string{id}, "%s gave up", id))
}

// blame has one task report that its link to another broke.
func (s *harness) blame(id, peer string) {
	s.task(id).Stop(wire.NewCause(wire.Kind_KIND_LINK_BROKEN, []string{id, peer}, "%s lost %s", id, peer))
}

// update has every member see the cut through, and ask for the next version.
func (s *harness) update() {
	s.Helper()
	s.settle()
	members := s.members()
	// Those with an error of their own go on first, which ends a provisional decision.
	slices.SortStableFunc(members, func(a, b *testTask) int { return len(b.own.GetTasks()) - len(a.own.GetTasks()) })
	for _, a := range members {
		s.resolveAndAskNext(a)
	}
}

func (s *harness) resolveAndAskNext(a *testTask) {
	s.Helper()
	for !a.Failed() {
		if _, _, known := a.Resolve(); !known {
			s.Fatalf("%s has no decision", a.id)
		}
	}
	a.WantNext()
	s.settle()
}

func (s *harness) pass(d time.Duration) {
	for range d / TickInterval {
		s.drive(s.coordinator.Tick)
		s.settle()
	}
}

func (s *harness) expect(o Outlook) {
	s.drive(func() { s.coordinator.Expect(o) })
	s.settle()
}

func (s *harness) disconnect(id string) {
	a := s.task(id)
	a.offline = true
	s.drive(func() { s.coordinator.Disconnect(a.peer.Incarnation) })
}

// restart replaces the coordinator by one that has only the disk.
func (s *harness) restart() {
	s.coordinator = NewCoordinator(s.stored())
	for _, a := range s.tasks {
		a.unsent = !a.Done()
	}
	s.settle()
}

// settle delivers messages until there are none.
func (s *harness) settle() {
	for quiet := false; !quiet; {
		quiet = true
		for _, a := range s.tasks {
			if a.offline {
				continue
			}
			if wanted := a.Wanted(); wanted != nil {
				s.fetch(a, wanted)
			}
			if status := a.Status(); status != nil {
				quiet = false
				s.drive(func() { s.coordinator.Hear(a.peer, status) })
				s.tap(a, status)
			}
		}
	}
}

// fetch fails if the source is dead, and hangs if it is frozen.
func (s *harness) fetch(a *testTask, wanted *wire.BlobRef) {
	switch source := s.tasks[wanted.Source.Peer.Incarnation-1]; {
	case source.frozen || a.frozen:
	case source.offline:
		a.Fetched(wanted, nil)
	default:
		a.Fetched(wanted, source.Held())
		s.tap(a, wanted)
	}
}

// drive gives the coordinator an event, and does what it then asks for.
func (s *harness) drive(event func()) {
	start := time.Now()
	event()
	ready := s.coordinator.Ready()
	s.busy += time.Since(start)
	if ready.Store != nil {
		s.store(ready.Store)
	}
	for _, e := range ready.Send {
		a := s.tasks[e.To-1]
		if a.seat != e.Directive.Seat { // its standby
			a = s.task(a.id)
		}
		if !a.offline && !a.deaf {
			a.heard = e.Directive
			a.Hear(e.Directive)
			s.tap(a, e.Directive)
		}
	}
}

func (s *harness) store(state *wire.GroupState) {
	var err error
	if s.disk, err = proto.Marshal(state); err != nil {
		s.Fatal(err)
	}
	s.tap(nil, state)
}

func (s *harness) stored() *wire.GroupState {
	state := &wire.GroupState{}
	if err := proto.Unmarshal(s.disk, state); err != nil {
		s.Fatal(err)
	}
	return state
}

// wantVersion checks a task's version, written as "2: *a b +c" for version 2,
// led by a, with the newcomer c.
func (s *harness) wantVersion(id, want string) {
	s.Helper()
	v := s.task(id).Version()
	got := "none"
	if v != nil {
		got = fmt.Sprint(v.Number, ":")
	}
	for _, seat := range v.GetSeats() {
		switch got += " "; {
		case !seat.Holder:
			got += "+"
		case seat.Peer.Id == v.Leader:
			got += "*"
		}
		got += seat.Peer.Id
	}
	if got != want {
		s.Fatalf("%s is in version %q, want %q", id, got, want)
	}
}

// wantStep checks how a task's step in doubt ends: "in doubt", "committed" with
// any value that rode in it, or a cause.
func (s *harness) wantStep(id, want string) {
	s.Helper()
	got := "in doubt"
	if value, cause, known := s.task(id).Resolve(); cause != nil {
		got = causeText(cause)
	} else if known {
		got = strings.TrimSpace("committed " + string(value))
	}
	if got != want {
		s.Fatalf("%s's step is %q, want %q", id, got, want)
	}
}

func (s *harness) wantOut(id, want string) {
	s.Helper()
	s.wantCause(s.task(id).Out(), want)
}

func (s *harness) wantCause(cause *wire.Cause, want string) {
	s.Helper()
	if got := causeText(cause); got != want {
		s.Fatalf("the cause is %q, want %q", got, want)
	}
}

func causeText(c *wire.Cause) string {
	if c == nil {
		return "none"
	}
	return strings.TrimPrefix(c.Kind.String(), "KIND_") + ": " + c.Text
}
