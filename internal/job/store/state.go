package store

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/boltfile"
	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/protocol/wire"
)

func (t *txn) loadState(state *job.State) {
	if stored := (&wire.JobState{}); t.get(metaBucket, jobKey, stored) {
		state.Job = stored
	}
	each(t, groupBucket, func(g *wire.GroupState) { state.Groups[g.Name] = g })
	each(t, runBucket, func(r *wire.Run) { state.Runs[r.Peer.GetIncarnation()] = r })
	each(t, endingBucket, func(d *wire.Departure) { state.Endings[d.Id] = d })
	if state.Job == nil && !state.Empty() {
		t.fail(boltfile.ErrDamaged)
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

func (t *txn) saveState(changes job.State) {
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
