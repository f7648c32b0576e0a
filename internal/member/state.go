package member

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"time"

	"github.com/copse/copse/internal/checkpoint"
	"github.com/copse/copse/internal/fault"
	"github.com/copse/copse/internal/footprint"
	"github.com/copse/copse/internal/plan"
	"github.com/copse/copse/internal/wire"
)

// Shared is a program's shared state.
type Shared struct {
	// Pointer points to it, and Type describes its type and codec.
	Pointer any
	Type    string
	Encode  func() ([]byte, error)
	// Decode returns a pointer to a new state, and leaves this one as it is.
	Decode func(data []byte) (any, error)
	// Checkpoint, unless nil, is saved when Every has passed.
	Checkpoint *checkpoint.File
	Every      time.Duration
}

// state is what a member knows about the shared state.
type state struct {
	// spans holds the state's variable, and then the memory that it refers to.
	spans []footprint.Span
	// saved is when this member last saved a checkpoint, and dirty says that
	// there has been a commit since.
	saved time.Time
	dirty bool
}

func (s *state) survey(shared *Shared) {
	if shared != nil {
		s.spans = footprint.Walk(s.spans[:0], shared.Pointer)
	}
}

// committed forgets what the state refers to, which the program may now change.
func (s *state) committed() {
	s.dirty = true
	footprint.Truncate(&s.spans, 1)
}

// shareState is step 0: every member adopts the leader's state.
func (g *Group) shareState(ctx context.Context) error {
	shared := g.config.Shared
	if shared == nil {
		return g.conclude(ctx, entryCall)
	}
	broadcast := &Operator{
		Group: g, Collective: plan.Broadcast, Name: "shared state", Root: g.view.Topology.Leader,
		Type: shared.Type, Store: freshMemory{}, builtIn: true,
	}
	var adopted any
	err := broadcast.makeCall(ctx, Alike, func() error {
		broadcast.Plan(AnyLength)
		var data []byte
		adopt := true
		if broadcast.IsRoot() {
			var err error
			if data, adopt, err = g.leadersState(); err != nil {
				return err
			}
			if err := broadcast.Input(0, data); err != nil {
				return err
			}
		}
		err := broadcast.Run()
		if !broadcast.IsRoot() {
			data = broadcast.Result(0)
		}
		if err == nil && adopt {
			adopted, err = shared.Decode(data)
		}
		return err
	})
	if err == nil && adopted != nil {
		reflect.ValueOf(shared.Pointer).Elem().Set(reflect.ValueOf(adopted).Elem())
	}
	return err
}

// leadersState returns the state that the version starts with.
func (g *Group) leadersState() (data []byte, restored bool, err error) {
	shared, origin := g.config.Shared, g.view.version.Origin
	missing := errors.New("this task has no checkpoint")
	if file := shared.Checkpoint; file != nil && origin != wire.Origin_ORIGIN_UNSPECIFIED {
		if data, err = file.Load(); !errors.Is(err, fs.ErrNotExist) {
			if err == nil {
				g.state.saved = time.Now()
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
	shared, s := g.config.Shared, &g.state
	return shared != nil && shared.Checkpoint != nil && g.view.Leads() &&
		(s.saved.IsZero() || s.dirty && time.Since(s.saved) >= shared.Every)
}

func (g *Group) save(data []byte) error {
	err := g.config.Shared.Checkpoint.Save(data)
	g.state.saved, g.state.dirty = time.Now(), false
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

// freshMemory is the Store of a call on plain bytes.
type freshMemory struct{}

func (freshMemory) Forget()                          {}
func (freshMemory) Room(_, size int) ([]byte, error) { return make([]byte, size), nil }
func (freshMemory) Fold(_, _ []byte) ([]byte, error) { return nil, errors.ErrUnsupported }
