package task

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/internal/checkpoint"
	"github.com/copse/copse/internal/member"
)

// A JoinOption says what a task brings to a group.
type JoinOption struct{ apply func(*joining) error }

// joining collects the options of one Join.
type joining struct {
	shared    *member.Shared
	stateless bool
	dir       string
	every     time.Duration
}

// Share makes *state the group's shared state, which lets the task enter a group
// that is already running. Whenever the members change, all of them adopt the
// leader's state; so it must be equal on all members after each Round, and say
// where the loop stands. It is read and written only inside Join and
// UpdateTopology, and so at the start of a Round.
func Share[T any](state *T, c codec.Codec[T]) JoinOption {
	return JoinOption{func(j *joining) error {
		switch {
		case state == nil || c == nil:
			return errors.New("task.Share needs a state and a codec")
		case j.shared != nil:
			return errors.New("a group has one shared state: put both in a struct")
		}
		j.shared = &member.Shared{
			Pointer: state,
			Type:    member.Describe(c),
			Encode:  func() ([]byte, error) { return c.Append(nil, *state) },
			Decode: func(data []byte) (any, error) {
				adopted := new(T)
				return adopted, c.Decode(data, adopted)
			},
		}
		return nil
	}}
}

// Stateless lets the task enter a running group that has no shared state: it
// needs to know nothing of what the others have done so far.
func Stateless() JoinOption {
	return JoinOption{func(j *joining) error {
		j.stateless = true
		return nil
	}}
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
		j.every = every
		j.dir, err = filepath.Abs(dir)
		return err
	}}
}

// configure applies the options to c.
func configure(c *member.Config, args []string, options []JoinOption) error {
	var j joining
	for _, o := range options {
		if o.apply == nil {
			continue
		}
		if err := o.apply(&j); err != nil {
			return err
		}
	}
	switch {
	case j.shared != nil && j.stateless:
		return errors.New("task.Share and task.Stateless exclude each other")
	case j.dir != "" && j.shared == nil:
		return errors.New("task.Checkpoint saves the shared state, and so needs task.Share")
	case j.dir != "":
		j.shared.Checkpoint = &checkpoint.File{Dir: j.dir, Group: c.Name, Args: args, State: j.shared.Type}
		j.shared.Every = j.every
	}
	c.Shared, c.Stateless = j.shared, j.stateless
	return nil
}
