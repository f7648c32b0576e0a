package member

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/copse/copse/internal/checkpoint"
	"github.com/copse/copse/internal/fault"
	"github.com/copse/copse/internal/wire"
)

// A Checkpoint says where and how often the leader saves the shared state.
type Checkpoint struct {
	File  *checkpoint.File
	Every time.Duration
}

// saves is what a member knows about its saving of checkpoints.
type saves struct {
	// last is when it last saved, and dirty says that there has been a commit since.
	last  time.Time
	dirty bool
}

func (s *saves) committed() { s.dirty = true }

// leadersState returns the state that the version starts with.
func (g *Group) leadersState() (data []byte, restored bool, err error) {
	shared, origin := g.config.Shared, g.view.version.Origin
	missing := errors.New("this task has no checkpoint")
	if g.config.Checkpoint != nil && origin != wire.Origin_ORIGIN_UNSPECIFIED {
		file := g.config.Checkpoint.File
		if data, err = file.Load(); !errors.Is(err, fs.ErrNotExist) {
			if err == nil {
				g.saves.last = time.Now()
				g.config.Log.Info().Str("group", g.config.Name).Str("file", file.Path()).Msg("resuming from a checkpoint")
			}
			return data, true, err
		}
		missing = fmt.Errorf("its checkpoint, %s, is missing", file.Path())
	}
	if origin == wire.Origin_ORIGIN_CHECKPOINT {
		return nil, false, fault.Own(g.config.Name, wire.NewCause(wire.Kind_KIND_STATE_LOST, []string{g.id},
			"no member is left that held it, and %s finds that %v", g.id, missing))
	}
	if data, err = shared.Encode(); err == nil && g.saveIsDue() {
		err = g.save(data)
	}
	return data, false, err
}

// saveIsDue is true at once for a new leader, so a group that has begun always
// has a checkpoint.
func (g *Group) saveIsDue() bool {
	c, s := g.config.Checkpoint, &g.saves
	return c != nil && g.view.Leads() &&
		(s.last.IsZero() || s.dirty && time.Since(s.last) >= c.Every)
}

func (g *Group) save(data []byte) error {
	err := g.config.Checkpoint.File.Save(data)
	g.saves.last, g.saves.dirty = time.Now(), false
	return err
}

// saveIfDue saves a checkpoint between two steps. The others may be in the
// second already, so a failure is that step's.
func (g *Group) saveIfDue() {
	if !g.saveIsDue() {
		return
	}
	err := func() (err error) {
		defer fault.Recover(&err)
		data, err := g.config.Shared.Encode()
		if err != nil {
			return err
		}
		return g.save(data)
	}()
	if err != nil {
		g.update(func() { g.abort(fmt.Errorf("group %q: %w", g.config.Name, err)) })
	}
}

// saveIfOut follows a Round or an UpdateTopology that failed. The state is then that
// of the last commit, which a leader that is out of the group has a last chance to save.
func (g *Group) saveIfOut() {
	if g.config.Checkpoint != nil && !g.step.open && g.saves.dirty && g.View().Leads() && g.Out() {
		if data, err := g.config.Shared.Encode(); err == nil {
			_ = g.save(data)
		}
	}
}
