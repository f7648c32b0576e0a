package member

import (
	"context"
	"errors"
	"fmt"

	"github.com/copse/copse/internal/datapath/executor"
	"github.com/copse/copse/internal/datapath/link"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/member/footprint"
	"github.com/copse/copse/internal/protocol/commit"
	"github.com/copse/copse/internal/protocol/fault"
)

// AnyLength is the length of a call whose members need not agree on one.
const AnyLength = commit.AnyLength

// call is the state of an operator's call in progress. Between calls it refers
// to none of the caller's memory, and every value's size is unknown.
type call struct {
	ctx    context.Context
	values executor.Call
	// inputs and claims are the caller's memory that is read and written.
	inputs, claims []footprint.Span
	// rides: the call is its own commit, and its result is due in landing.
	rides   bool
	landing []byte
}

// Call makes a call, and outside a Step commits it. The work is to Plan, to give
// the inputs and any outputs of known size, to Run, and to decode the results.
func (o *Operator) Call(ctx context.Context, role Role, work func() error) error {
	g := o.Group
	if !g.turn.TryLock() {
		return g.refuseOverlap()
	}
	defer g.turn.Unlock()
	return o.makeCall(ctx, role, work)
}

func (o *Operator) makeCall(ctx context.Context, role Role, work func() error) error {
	g := o.Group
	if g.failure != nil {
		return g.failure
	}
	o.ctx = ctx
	err := o.perform(role, work)
	if err == nil && !o.rides {
		err = g.follow(ctx)
	}
	if err != nil {
		g.stop(ctx, o.where(), err)
		err = g.resolve(ctx, o.landing)
	}
	if err != nil && !g.step.open {
		g.state.failed()
	}

	values := o.values.Values
	for i := range values {
		values[i] = executor.Value{Size: executor.Unknown}
	}
	footprint.Truncate(&o.inputs, 0)
	footprint.Truncate(&o.claims, 0)
	o.ctx, o.rides, o.landing = nil, false, nil
	o.Store.Forget()
	return err
}

func (o *Operator) perform(role Role, work func() error) (err error) {
	returned := false
	defer func() {
		if !returned { // to ask costs more than a small call can spare
			err = fault.Panic(recover())
		}
	}()
	if err = o.ctx.Err(); err == nil && (o.View != o.Group.view || o.role != role) {
		err = o.bind(o.Group.view, role)
	}
	if err == nil {
		err = work()
	}
	returned = true
	return err
}

// Plan starts a call on the given number of elements.
func (o *Operator) Plan(length int) {
	if o.plan == nil || o.length != length {
		o.choosePlan(length)
	}
}

// Input gives the call its i-th input.
func (o *Operator) Input(i int, data []byte) error {
	if len(data) > link.MaxSize {
		return fmt.Errorf("a value has %d bytes, and the limit is %d", len(data), link.MaxSize)
	}
	o.values.Values[plan.In(i)].Set(data)
	o.Protect(footprint.Of(data))
	return nil
}

// Protect makes memory part of the input, which no destination may overlap.
func (o *Operator) Protect(memory footprint.Span) {
	o.inputs = append(o.inputs, memory)
	if g := o.Group; g.step.open && o.MayRepeat() {
		g.state.read.Add(memory)
	}
}

// Output gives the call the memory for its i-th output.
func (o *Operator) Output(i int, memory []byte) { o.values.Values[plan.Out(i)].Set(memory) }

// Result returns the i-th output, after Run.
func (o *Operator) Result(i int) []byte { return o.values.Values[plan.Out(i)].Data }

// A retry needs the input and the shared state as they were.
var (
	errOverwritesInput = errors.New("the destination overlaps the input, which a retry would need unchanged; use another variable")
	errOverwritesState = errors.New("the destination is part of the shared state, which may change only after a commit; use another variable")
	errPartsOverlap    = errors.New("two parts of the destination share memory")
)

// CheckDestination checks that the call may replace a variable, which loses what
// it refers to even if none of that is written. It follows the inputs.
func (o *Operator) CheckDestination(variable, referent footprint.Span) error {
	switch {
	case variable.Overlaps(o.Group.state.spans...):
		return errOverwritesState
	case referent.Overlaps(o.inputs...):
		return errOverwritesInput
	}
	return nil
}

// Claim checks that the call may write to the caller's memory.
func (o *Operator) Claim(memory footprint.Span) error {
	o.claims = append(o.claims, memory)
	return o.CheckDestination(memory, memory)
}

// Run exchanges the values.
func (o *Operator) Run() error {
	g := o.Group
	entry := commit.Call{Signature: o.signature, Length: o.length, InStep: g.step.open}
	if o.mayRide && !g.step.open {
		o.rides, o.landing = true, o.Result(0)
		kept := g.wave.nextKept(len(o.landing))
		o.Output(0, kept)
		err := g.vote(o.ctx, entry, o.plan, &o.values, kept)
		if err == nil {
			copy(o.landing, kept)
		}
		return err
	}
	if err := g.exchange(o.ctx, entry, o.plan, &o.values, false); err != nil {
		return err
	}
	if len(o.claims) > 1 && footprint.Collide(o.claims) {
		return errPartsOverlap
	}
	return nil
}
