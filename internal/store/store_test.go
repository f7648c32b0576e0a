package store

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

// sample is what testdata/format1.db holds. That file must never be written again:
// it stands for the folders that users have.
func sample() State {
	peer := &wire.Peer{Id: "a", Incarnation: 0xabc, Host: "host", Cores: 2, Address: "127.0.0.1:7001", GossipAddress: "127.0.0.1:7002"}
	death := wire.NewDeparture("b", topology.Died, "signal: killed")
	cause := wire.NewCause(wire.Kind_KIND_TOPOLOGY_CHANGED, []string{"b"}, "b died")
	rules := &wire.Rules{Size: 2, Min: 1, Max: 3, FanOut: 4, PatienceMs: 5, Operators: []*wire.Operator{{Name: "sum", Root: "a"}}}
	return State{
		Job: &wire.JobState{
			Name: "job", Secret: "not a real secret", Address: "127.0.0.1:7000", NextTask: 2,
			Failures: []*wire.Failure{{Incarnation: 0xdef, Outcome: &wire.Outcome{Departure: death}, Logged: true}},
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

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open checks what a folder holds, saves changes, and closes it.
func open(t *testing.T, dir string, want, changes State) {
	t.Helper()
	s, got, err := Open(dir)
	check(t, err)
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	check(t, s.Save(changes))
	check(t, s.Close())
}

func golden(t *testing.T) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/format1.db")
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
	open(t, dir, NewState(), want)
	open(t, dir, want, State{Runs: map[uint64]*wire.Run{0xabc: nil}})
	clear(want.Runs)
	open(t, dir, want, State{})

	info, err := os.Stat(filepath.Join(dir, fileName))
	if check(t, err); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file with the secret has mode %v", info.Mode())
	}
}

func TestFormat1IsRead(t *testing.T) {
	open(t, folderWith(t, golden(t)), sample(), State{})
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
		{"newer", edited(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) }), `it has format "2"`},
		{"another program's", edited(func(tx *bbolt.Tx) error { return tx.DeleteBucket(metaBucket) }), "not a Copse driver's file"},
		{"text", []byte("someone's notes"), "invalid database"},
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
