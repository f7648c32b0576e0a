package task

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/copse/copse/internal/checkpoint"
	"github.com/copse/copse/internal/member"
)

// checkpointing collects what a Checkpoint option says.
type checkpointing struct {
	dir   string
	every time.Duration
}

// Checkpoint has the leader save the shared state in a file in dir, so that a
// job which loses every task, or is run again, goes on from there. It saves when
// it takes the lead, and then in UpdateTopology whenever every has passed. The
// file is removed when the group finishes.
//
// It needs [Share], and a folder that every task can read. A file that is damaged,
// or was saved by a run with other arguments, is an error and is left as it is.
func Checkpoint(dir string, every time.Duration) JoinOption {
	return JoinOption{func(j *joining) (err error) {
		if dir == "" || every < 0 {
			return fmt.Errorf("task.Checkpoint needs a folder and an interval, and has %q and %v", dir, every)
		}
		j.checkpoint = &checkpointing{every: every}
		j.checkpoint.dir, err = filepath.Abs(dir)
		return err
	}}
}

// configureCheckpoint follows the other options of a Join.
func (t *Task) configureCheckpoint(c *member.Config, o *checkpointing) error {
	if c.Shared == nil {
		return errors.New("task.Checkpoint saves the shared state, and so needs task.Share")
	}
	file := &checkpoint.File{Dir: o.dir, Group: c.Name, Args: t.config.Args, State: c.Shared.Type}
	c.Checkpoint = &member.Checkpoint{File: file, Every: o.every}
	return nil
}
