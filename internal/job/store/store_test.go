package store

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/copse/copse/internal/boltfile"
	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// sample and sampleHistory are what testdata/format2.db holds. That file must never be written again:
// it stands for the folders that users have.
func sample() job.State {
	peer := &wire.Peer{Id: "a", Incarnation: 0xabc, Host: "host", Cores: 2, Address: "127.0.0.1:7001", GossipAddress: "127.0.0.1:7002"}
	death := wire.NewDeparture("b", topology.Died, "signal: killed")
	cause := wire.NewCause(wire.Kind_KIND_TOPOLOGY_CHANGED, []string{"b"}, "b died")
	rules := &wire.Rules{Size: 2, Min: 1, Max: 3, FanOut: 4, PatienceMs: 5, Operators: []*wire.Operator{{Name: "sum", Root: "a"}}}
	return job.State{
		Job: &wire.JobState{
			Name: "job", Secret: "not a real secret", Address: "127.0.0.1:7000", NextTask: 2,
			Execution: &wire.Execution{Number: 3, FirstEvent: 1, Started: at(1000)},
			Failures:  []*wire.Failure{{Incarnation: 0xdef, Outcome: &wire.Outcome{Departure: death}, Logged: true}},
		},
		Groups: map[string]*wire.GroupState{"g": {
			Name: "g", Rules: rules, Entry: &wire.Entry{State: "int", Checkpoint: true}, Arrivals: []string{"c"},
			Version: &wire.Version{
				Number: 6, Leader: "a", Origin: wire.Origin_ORIGIN_CHECKPOINT, Rules: rules,
				Seats: []*wire.Seat{{Number: 7, Peer: peer, Holder: true}},
			},
			Absences: []*wire.Absence{{Seat: 8, Incarnation: 0xdef, Departure: death, Out: cause, Holder: true}},
			Decision: &wire.Decision{Commit: &wire.Commit{Steps: 9, Value: []byte{10}, Notice: 1}, Cause: cause},
		}},
		Runs:    map[uint64]*wire.Run{0xabc: {Peer: peer}},
		Endings: map[string]*wire.Departure{"b": death},
	}
}

func sampleHistory() job.Additions {
	record := &wire.TopologyRecord{
		Execution: 3, Group: "g", Version: 6, Time: at(2000), Leader: "a", Cause: "b died", FanOut: 4,
		Members: []*wire.MemberRecord{{Id: "a", Incarnation: 0xabc, Host: "host", Parent: -1}},
		Changes: &wire.Changes{Joined: []string{"a"}, Left: []*wire.Departure{wire.NewDeparture("b", topology.Died, "signal: killed")}},
	}
	return job.Additions{
		Events: []*wire.Event{
			{Number: 1, Time: at(1000), Execution: 3, Kind: "driver started", Text: "the driver started"},
			{Number: 2, Time: at(2000), Execution: 3, Kind: "version issued", Group: "g", Text: "version 6", Topology: record},
		},
		Runs: []*wire.RunRecord{{
			Number: 77, Job: "job", Execution: 3, Task: "b", Incarnation: 0xdef, Host: "host", Outcome: "died", Error: "signal: killed",
			Events:  []*wire.RunEvent{{Time: at(1100), Kind: "started"}, {Time: at(1900), Kind: "killed", Detail: "chaos"}},
			Backoff: durationpb.New(time.Second),
			Usage: &wire.Usage{
				Inputs: []*wire.InputUsage{{Name: "rows", Examples: 4, Bytes: 5}}, BytesSent: 6, BytesReceived: 7, CollectiveTime: durationpb.New(8),
				Contributions: []*wire.Contribution{{Group: "g", Version: 5, Step: 9, Steps: 10, Time: at(1800)}},
			},
		}},
	}
}

func at(ms int64) *timestamppb.Timestamp { return timestamppb.New(time.UnixMilli(ms)) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open checks what a folder holds, saves changes, and closes it.
func open(t *testing.T, dir string, want, changes job.State) {
	t.Helper()
	s, got, err := Open(dir)
	check(t, err)
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	_, err = s.Save(changes, job.Additions{})
	check(t, err)
	check(t, s.Close())
}

func golden(t *testing.T) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/format2.db")
	check(t, err)
	return data
}

func folderWith(t *testing.T, data []byte) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	return dir
}

func TestChangesAddUp(t *testing.T) {
	dir, want := filepath.Join(t.TempDir(), "new"), sample()
	open(t, dir, job.NewState(), want)
	open(t, dir, want, job.State{Runs: map[uint64]*wire.Run{0xabc: nil}})
	clear(want.Runs)
	open(t, dir, want, job.State{})

	info, err := os.Stat(filepath.Join(dir, fileName))
	if check(t, err); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file with the secret has mode %v", info.Mode())
	}
}

// holdsSample fails unless the store has the sample's history, and nothing else.
func holdsSample(t *testing.T, s *Store) {
	t.Helper()
	want := sampleHistory()
	events, err := s.Events(1)
	check(t, err)
	got := []any{events, read(t, s, &wire.HistoryQuery{}), read(t, s, &wire.HistoryQuery{Task: "b", LastContribution: true}).Runs}
	page := &wire.HistoryPage{CompleteSince: at(1000), Runs: want.Runs, Topologies: []*wire.TopologyRecord{want.Events[1].Topology}}
	if diff := cmp.Diff([]any{want.Events, page, want.Runs}, got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestFormat2IsRead(t *testing.T) {
	dir := folderWith(t, golden(t))
	open(t, dir, sample(), job.State{})
	s, err := OpenToRead(dir)
	check(t, err)
	defer s.Close()
	holdsSample(t, s)
}

func TestForgettingKeepsTheHistory(t *testing.T) {
	dir := folderWith(t, golden(t))
	check(t, Forget(dir))
	s, state, err := Open(dir)
	check(t, err)
	defer s.Close()
	holdsSample(t, s)
	if next, err := s.NextExecution(time.Now()); !state.Empty() || err != nil || next.Number != 4 || next.FirstEvent != 3 {
		t.Errorf("the state is %v, and the next execution %v, %v", state, next, err)
	}
}

func TestUnusableFileIsRefusedAndLeftAlone(t *testing.T) {
	edited := func(edit func(*bbolt.Tx) error) []byte {
		path := filepath.Join(folderWith(t, golden(t)), fileName)
		db, err := bbolt.Open(path, 0o600, nil)
		check(t, err)
		check(t, db.Update(edit))
		check(t, db.Close())
		data, err := os.ReadFile(path)
		check(t, err)
		return data
	}
	const metaPages = 2 * 4096
	for _, tc := range []struct {
		name string
		data []byte
		want string
	}{
		{"newer", edited(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte(metaBucket)).Put([]byte(boltfile.FormatKey), []byte("3"))
		}), `it has format "3"`},
		{"another program's", edited(func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte(metaBucket)) }), "not a Copse driver's file"},
		{"empty", []byte{}, "damaged"},
		{"text", []byte("someone's notes"), "damaged"},
		{"cut short", golden(t)[:metaPages], "damaged"},
		{"overwritten", append(golden(t)[:metaPages], bytes.Repeat([]byte{0x55}, 6*4096)...), "damaged"},
	} {
		dir := folderWith(t, tc.data)
		_, _, err := Open(dir)
		if err == nil || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), dir) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want a line with the path and %q", tc.name, err, tc.want)
		}
		if now, err := os.ReadFile(filepath.Join(dir, fileName)); err != nil || !bytes.Equal(now, tc.data) {
			t.Errorf("%s: the file has changed: %v", tc.name, err)
		}
	}
}

func TestOneDriverAtATime(t *testing.T) {
	dir := t.TempDir()
	s, _, err := Open(dir)
	check(t, err)
	defer s.Close()
	if _, _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "another driver is using it") {
		t.Errorf("got %v", err)
	}
}
