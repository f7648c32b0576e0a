package store

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
)

// State is what a driver needs to take its job back or, given to Save, the part
// of that which has changed.
type State struct {
	Job    *wire.JobState
	Groups map[string]*wire.GroupState
	// Runs has nil for a run that is to be deleted.
	Runs map[uint64]*wire.Run
	// Endings holds how each task id last ended.
	Endings map[string]*wire.Departure
}

// NewState returns a state with nothing in it.
func NewState() State {
	return State{Groups: map[string]*wire.GroupState{}, Runs: map[uint64]*wire.Run{}, Endings: map[string]*wire.Departure{}}
}

// Empty reports whether there is nothing in it.
func (s State) Empty() bool { return s.Job == nil && len(s.Groups)+len(s.Runs)+len(s.Endings) == 0 }

func (t *txn) loadState(state *State) {
	if job := (&wire.JobState{}); t.get(metaBucket, jobKey, job) {
		state.Job = job
	}
	each(t, groupBucket, func(g *wire.GroupState) { state.Groups[g.Name] = g })
	each(t, runBucket, func(r *wire.Run) { state.Runs[r.Peer.GetIncarnation()] = r })
	each(t, endingBucket, func(d *wire.Departure) { state.Endings[d.Id] = d })
	if state.Job == nil && !state.Empty() {
		t.fail(errDamaged)
	}
}

func each[T any, M interface {
	*T
	proto.Message
}](t *txn, name bucket, keep func(M)) {
	for _, value := range t.ascending(name, nil) {
		message := M(new(T))
		t.decode(value, message)
		keep(message)
	}
}

func (t *txn) saveState(changes State) {
	if changes.Job != nil {
		t.put(metaBucket, jobKey, changes.Job)
	}
	for name, group := range changes.Groups {
		t.put(groupBucket, []byte(name), group)
	}
	for incarnation, run := range changes.Runs {
		t.put(runBucket, numberKey(incarnation), run)
	}
	for id, ending := range changes.Endings {
		t.put(endingBucket, []byte(id), ending)
	}
}

// Forget deletes the state in a folder and keeps the history, so that the next
// driver there starts the job anew.
func Forget(dir string) error {
	s, _, err := Open(dir)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.update(func(t *txn) {
		t.delete(metaBucket, jobKey)
		for _, name := range stateBuckets {
			var keys [][]byte
			for key := range t.ascending(name, nil) {
				keys = append(keys, bytes.Clone(key))
			}
			for _, key := range keys {
				t.delete(name, key)
			}
		}
	})
}
