package member

import (
	"context"
	"fmt"

	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/member/footprint"
	"github.com/copse/copse/internal/member/undo"
	"github.com/copse/copse/internal/protocol/fault"
)

// Shared is a program's shared state.
type Shared struct {
	// Pointer points to it, and Type describes its type and codec.
	Pointer any
	Type    string
	// Encode returns the codec's bytes and a layout, which package replica reads.
	Encode func() ([]byte, error)
	// Decode returns a pointer to a new state, and leaves this one as it is.
	Decode func(data []byte) (any, error)
	// Prepare does all that can fail in adopting an encoded state, and install the rest.
	Prepare func(data []byte, joining bool) (install func(), err error)
	// Check, if set, is called at each boundary, and fails if the program has lost touch with the state.
	Check func() error
}

// state is what a member knows about the memory that a repeated step starts from.
type state struct {
	// spans holds the shared state's variable, and then the memory that it refers to.
	spans []footprint.Span
	// whole: the last survey missed none of that memory.
	whole bool
	// overwritten has the old values of the step's destinations.
	overwritten undo.Log
	// read holds the memory of the step's inputs so far.
	read footprint.Ranges
}

// survey finds the memory of the shared state, which no call may write to.
func (s *state) survey(shared *Shared) {
	if shared != nil {
		s.spans, s.whole = footprint.Walk(s.spans[:0], shared.Pointer)
	}
}

// committed forgets what the state refers to, which the program may now change.
func (s *state) committed() {
	footprint.Truncate(&s.spans, 1)
	s.whole = false
	s.overwritten.Forget()
	s.read.Reset()
}

// failed gives the step's destinations their old values.
func (s *state) failed() {
	s.overwritten.Restore()
	s.read.Reset()
}

// checkState takes the member out if its shared state fails its Check.
func (g *Group) checkState() error {
	shared := g.config.Shared
	if shared == nil || shared.Check == nil {
		return nil
	}
	if err := shared.Check(); err != nil {
		return g.exit(func() { g.failAlone(fault.Permanent(fmt.Errorf("group %q: %w", g.config.Name, err))) })
	}
	return nil
}

// shareState is step 0: every member adopts the leader's state.
func (g *Group) shareState(ctx context.Context) error {
	shared := g.config.Shared
	if shared == nil {
		return g.commitOrResolve(ctx, entryCall)
	}
	var (
		data    []byte
		install func()
	)
	adopt := true
	broadcast := &Operator{
		Group: g, Collective: plan.Broadcast, Name: "shared state", Root: g.view.Topology.Leader, Type: shared.Type, internal: true,
		Decode: func(out *Outputs) (err error) {
			if !out.IsRoot() {
				data = out.Bytes(0)
			}
			if adopt {
				install, err = shared.Prepare(data, g.View() == nil)
			}
			return err
		},
	}
	err := broadcast.run(ctx, &Request{Inputs: func(in *Inputs) (err error) {
		if !in.IsRoot() {
			return nil
		}
		if data, adopt, err = g.leadersState(); err != nil {
			return err
		}
		return in.Set(0, data)
	}})
	// The group's call still points to the operator, which must not keep the encoded state alive.
	broadcast.Decode = nil
	if err == nil && install != nil {
		install()
	}
	return err
}
