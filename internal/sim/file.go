package sim

import (
	"cmp"
	"io/fs"

	"github.com/copse/copse/internal/member/checkpoint"
	"github.com/copse/copse/internal/protocol/wire"
)

// A file is a member.CheckpointFile on a disk that all tasks share.
type file struct{ *group }

// A saved state is what that file holds.
type saved struct {
	at   checkpoint.Position
	data []byte
}

func (f file) Path() string { return "checkpoint" }

func (f file) Load(func() bool) ([]byte, error) {
	switch {
	case f.checkpoint != nil:
		f.seen["resumption from a checkpoint"]++
		return f.checkpoint.data, nil
	case f.version.Origin == wire.Origin_ORIGIN_CHECKPOINT && !f.history.checkpointLost && !f.dead:
		f.failf("a leader must resume from a checkpoint that nobody saved")
	}
	return nil, fs.ErrNotExist
}

// Save lets no state replace a later one, as the real file's claim does.
func (f file) Save(at checkpoint.Position, data []byte) error {
	if last := f.checkpoint; f.dead || last != nil && cmp.Or(cmp.Compare(at.Version, last.at.Version), cmp.Compare(at.Step, last.at.Step)) < 0 {
		return checkpoint.ErrSuperseded
	}
	if last := f.checkpoint; last != nil && stateOf(data).round < stateOf(last.data).round && at.Version == last.at.Version {
		f.failf("the checkpoint falls back from %v to %v", stateOf(last.data), stateOf(data))
	}
	f.checkpoint = &saved{at, data}
	return nil
}

func (file) TakeOver(uint64) error        { return nil }
func (file) HasStreamInput() bool         { return false }
func (file) HasUnreadInputs() bool        { return false }
func (file) HashInputs(func() bool) error { return nil }
