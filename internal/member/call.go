package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/copse/copse/internal/commit"
	"github.com/copse/copse/internal/executor"
	"github.com/copse/copse/internal/fault"
	"github.com/copse/copse/internal/footprint"
	"github.com/copse/copse/internal/link"
	"github.com/copse/copse/internal/plan"
)

// AnyLength is the length of a call whose members need not agree on one.
const AnyLength = commit.AnyLength

// A Call is an operator's call in progress. Its work is to Plan, to give the
// inputs and any outputs of known size, to Run, and to decode the results.
type Call struct {
	*View
	// Root is the root's rank.
	Root int

	ctx      context.Context
	operator *Operator
	length   int
	plan     *plan.Plan
	values   executor.Call
	// inputs and claims are the caller's memory that is read and written.
	inputs, claims []footprint.Span
	// rides: the call is its own commit, and its result is due in landing.
	rides   bool
	landing []byte
}

// Call makes a call, and outside a Step commits it.
func (o *Operator) Call(ctx context.Context, role Role, work func(*Call) error) error {
	g := o.Group
	if !g.turn.TryLock() {
		return g.refuseOverlap()
	}
	defer g.turn.Unlock()
	if g.failure != nil {
		return g.failure
	}
	return g.makeCall(ctx, o, role, work)
}

func (g *Group) makeCall(ctx context.Context, o *Operator, role Role, work func(*Call) error) error {
	c := &g.call
	defer c.forget()
	c.View, c.ctx, c.operator = g.view, ctx, o
	err := c.perform(role, work)
	switch {
	case err != nil:
		g.stop(ctx, o, err)
	case c.rides:
		return nil
	default:
		if err = g.follow(ctx); err == nil {
			return nil
		}
		g.stop(ctx, o, err)
	}
	return g.resolve(ctx, c.landing)
}

func (c *Call) perform(role Role, work func(*Call) error) (err error) {
	defer fault.Recover(&err)
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if err := c.operator.bind(c.View, role); err != nil {
		return err
	}
	c.Root = c.operator.binding.root
	return work(c)
}

// forget lets go of the caller's memory.
func (c *Call) forget() {
	clear(c.values.Values)
	clear(c.inputs)
	clear(c.claims)
	c.values.Values, c.inputs, c.claims = c.values.Values[:0], c.inputs[:0], c.claims[:0]
	c.ctx, c.rides, c.landing = nil, false, nil
}

// IsRoot reports whether this member is the root.
func (c *Call) IsRoot() bool { return c.Rank == c.Root }

// Plan starts a call on the given number of elements.
func (c *Call) Plan(length int) {
	o := c.operator
	c.length, c.plan = length, o.choosePlan(length)
	n := max(c.plan.Values, plan.Out(0)+1)
	values := slices.Grow(c.values.Values, n)[:n]
	for i := range values {
		values[i].Size = executor.Unknown
	}
	c.values.Values, c.values.Kernel, c.values.Unit, c.values.Store = values, o.Kernel, o.Unit, o.Store
}

// Input gives the call its i-th input.
func (c *Call) Input(i int, data []byte) error {
	c.values.Values[plan.In(i)] = executor.Known(data)
	c.Protect(footprint.Of(data))
	if len(data) > link.MaxSize {
		return fmt.Errorf("a value has %d bytes, and the limit is %d", len(data), link.MaxSize)
	}
	return nil
}

// Protect makes memory part of the input, which no destination may overlap.
func (c *Call) Protect(memory footprint.Span) { c.inputs = append(c.inputs, memory) }

// Output gives the call the memory for its i-th output.
func (c *Call) Output(i int, memory []byte) { c.values.Values[plan.Out(i)] = executor.Known(memory) }

// Result returns the i-th output, after Run.
func (c *Call) Result(i int) []byte { return c.values.Values[plan.Out(i)].Data }

// A retry needs the input and the shared state as they were.
var (
	errOverwritesInput = errors.New("the destination overlaps the input, which a retry would need unchanged; use another variable")
	errOverwritesState = errors.New("the destination is part of the shared state, which may change only after a commit; use another variable")
	errPartsOverlap    = errors.New("two parts of the destination share memory")
)

// Claim checks that the call may write to the caller's memory. It follows the inputs.
func (c *Call) Claim(memory footprint.Span) error {
	c.claims = append(c.claims, memory)
	return cmp.Or(c.CheckNotInput(memory), c.CheckUnshared(memory))
}

// CheckNotInput refuses a destination that overlaps an input.
func (c *Call) CheckNotInput(memory footprint.Span) error {
	if memory.Overlaps(c.inputs...) {
		return errOverwritesInput
	}
	return nil
}

// CheckUnshared refuses a destination within the shared state.
func (c *Call) CheckUnshared(memory footprint.Span) error {
	if memory.Overlaps(c.operator.Group.state.spans...) {
		return errOverwritesState
	}
	return nil
}

// Run exchanges the values.
func (c *Call) Run() error {
	g, o := c.operator.Group, c.operator
	entry := commit.Call{Signature: o.binding.signature, Length: c.length, InStep: g.step.open}
	if output := c.Result(0); o.Collective == plan.AllReduce && o.Kernel != nil && !g.step.open && len(output) <= maxRider {
		c.rides, c.landing = true, output
		kept := g.wave.nextKept(len(output))
		c.Output(0, kept)
		err := g.vote(c.ctx, entry, c.plan, &c.values, kept)
		if err == nil {
			copy(output, kept)
		}
		return err
	}
	if err := g.exchange(c.ctx, entry, c.plan, &c.values, false); err != nil {
		return err
	}
	if len(c.claims) > 1 && footprint.Collide(c.claims) {
		return errPartsOverlap
	}
	return nil
}
