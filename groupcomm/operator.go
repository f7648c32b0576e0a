package groupcomm

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/member"
	"github.com/copse/copse/internal/member/footprint"
	"github.com/copse/copse/internal/member/undo"
)

// An Option sets up an operator.
type Option struct{ root string }

// Root makes a task the root of an operator, in place of the leader. While that
// task is not a member, calls fail with [ErrRootLost].
func Root(taskID string) Option { return Option{root: taskID} }

// A Part is one member's value in a gather.
type Part[T any] struct {
	// From is the member's task id.
	From  string
	Value T
}

// An operator carries values of one type between the caller's variables and a
// call's bytes. All the public operators are thin layers on it.
type operator[T any] struct {
	member.Operator
	format format[T]
	fold   func(left, right []byte) ([]byte, error)
	// These hold the old values of destinations until the step ends.
	oldValues undo.Variables[T]
	oldLists  undo.Variables[[]Part[T]]
	oldParts  undo.Variables[Part[T]]

	// The rest is set only during a call.
	// input lets the address of an input be taken without its escaping.
	input T
	// The results go to dst, or else to parts, in which the rank apart has none.
	dst   *T
	parts []Part[T]
	apart int
}

func (o *operator[T]) init(g *Group, collective plan.Collective, name string, f format[T], options []Option) {
	o.format = f
	o.Operator = member.Operator{Group: g.member(), Collective: collective, Name: name, Type: f.description, Store: o, Flaw: f.flaw}
	for _, option := range options {
		o.Root = cmp.Or(option.root, o.Root)
	}
}

func (o *operator[T]) initReduction(g *Group, collective plan.Collective, name string, r Reducer[T], options []Option) {
	o.init(g, collective, name, r.format, options)
	o.fold, o.Reducer, o.Kernel = r.fold, r.name, r.kernel
	if r.kernel != nil {
		o.Unit = r.format.memory.Unit()
	}
	if r.name == "" {
		o.Flaw = errors.New("its reducer is the zero Reducer")
	}
}

// Forget lets go of the caller's variables when a call ends.
func (o *operator[T]) Forget() {
	var none T
	o.input, o.dst, o.parts = none, nil, nil
}

// encode returns the bytes of v. Those of a scalar last until the next encode.
func (o *operator[T]) encode(v T) ([]byte, error) {
	o.input = v
	if o.format.memory == nil {
		o.Protect(footprint.Referent(&o.input))
		return o.format.codec.Append(nil, v)
	}
	return o.format.memory.Bytes(&o.input), nil
}

// give makes v the call's i-th input.
func (o *operator[T]) give(i int, v T) error {
	data, err := o.encode(v)
	if err != nil {
		return err
	}
	return o.Input(i, data)
}

// reduce is the whole of a reduction to which this member contributes v.
func (o *operator[T]) reduce(dst *T, v T, getsResult bool) error {
	data, err := o.encode(v)
	if err != nil {
		return err
	}
	length := member.AnyLength
	if o.Kernel != nil {
		length = len(data) >> bits.TrailingZeros(uint(o.Unit)) // cheaper than dividing
	}
	o.Plan(length)
	switch err = o.Input(0, data); {
	case err != nil || !getsResult:
	case length == member.AnyLength:
		err = o.expect(dst)
	default:
		err = o.expectSize(dst, len(data))
	}
	if err != nil {
		return err
	}
	return o.run()
}

// gather is the whole of a call in which this member gives v, and may get parts.
func (o *operator[T]) gather(dst *[]Part[T], v T, getsParts bool) error {
	o.Plan(member.AnyLength)
	err := o.give(0, v)
	if err == nil && getsParts {
		err = o.expectParts(dst, nobody)
	}
	if err != nil {
		return err
	}
	return o.run()
}

var errNilDestination = errors.New("the destination is nil")

// expect makes dst the place for the call's one result.
func (o *operator[T]) expect(dst *T) error {
	if dst == nil {
		return errNilDestination
	}
	o.dst = dst
	if err := o.CheckDestination(footprint.At(dst), o.format.referent(dst)); err != nil {
		return err
	}
	if !o.format.numericSlice && o.savesVariables() {
		o.oldValues.Save(o.Undo(), dst)
	}
	return nil
}

// savesVariables reports whether a failed step gets its destinations' variables
// back. Beside an encoding that costs nothing, so then it always does.
func (o *operator[T]) savesVariables() bool { return o.format.memory == nil || o.MayRepeat() }

// expectSize is expect for a numeric result whose size is known.
func (o *operator[T]) expectSize(dst *T, size int) error {
	if err := o.expect(dst); err != nil {
		return err
	}
	room, err := o.resize(dst, size)
	o.Output(0, room)
	return err
}

// expectParts makes dst the place for a result from every rank but one.
func (o *operator[T]) expectParts(dst *[]Part[T], apart int) error {
	if dst == nil {
		return errNilDestination
	}
	members := o.Topology.Members
	count := len(members)
	if apart < count {
		count--
	}
	parts := slices.Grow((*dst)[:0], count)[:count]
	err := o.CheckDestination(footprint.At(dst), footprint.Span{})
	for i := 0; err == nil && i < count; i++ {
		err = o.CheckDestination(footprint.At(&parts[i]), o.format.referent(&parts[i].Value))
	}
	if err != nil {
		return err
	}
	if o.savesVariables() {
		o.oldLists.Save(o.Undo(), dst)
		for i := range parts {
			o.oldParts.Save(o.Undo(), &parts[i])
		}
	}
	*dst, o.parts, o.apart = parts, parts, apart
	for i := range parts {
		parts[i].From = members[o.rankOf(i)].ID
	}
	return nil
}

// nobody is the rank apart when every rank has a part.
const nobody = 1 << 30

func (o *operator[T]) rankOf(part int) int {
	if part >= o.apart {
		return part + 1
	}
	return part
}

// run exchanges the values, and decodes the results that are not numeric.
func (o *operator[T]) run() error {
	if err := o.Run(); err != nil || o.format.memory != nil {
		return err
	}
	if o.dst != nil {
		return o.decode(o.Result(0), o.dst)
	}
	for i := range o.parts {
		part := &o.parts[i]
		if err := o.decode(o.Result(o.rankOf(i)), &part.Value); err != nil {
			return fmt.Errorf("the value from %s: %w", part.From, err)
		}
	}
	return nil
}

// decode empties dst first, so that a codec which merges into its destination
// cannot write through the old value's maps, slices and pointers.
func (o *operator[T]) decode(data []byte, dst *T) error {
	var zero T
	*dst = zero
	return o.format.codec.Decode(data, dst)
}

// receive is the whole of a call in which this member gives nothing.
func (o *operator[T]) receive(dst *T) error {
	o.Plan(member.AnyLength)
	if err := o.expect(dst); err != nil {
		return err
	}
	return o.run()
}

// Room lets a numeric result arrive straight in the caller's memory.
func (o *operator[T]) Room(value, size int) ([]byte, error) {
	rank := value / 2
	if o.format.memory == nil || value != plan.Out(rank) {
		return make([]byte, size), nil
	}
	dst := o.dst
	if dst == nil {
		if rank > o.apart {
			rank--
		}
		dst = &o.parts[rank].Value
	}
	return o.resize(dst, size)
}

// resize gives a numeric destination its size, and returns its memory.
func (o *operator[T]) resize(dst *T, size int) ([]byte, error) {
	old := o.format.memory.Bytes(dst)
	room, err := old, error(nil)
	switch {
	case !o.format.numericSlice:
		err = o.Claim(footprint.Of(room))
	case len(old) == size:
		err = o.Overwrite(room, size)
	default:
		room, err = o.changeLength(dst, old, size)
	}
	if err != nil {
		return nil, err
	}
	if len(room) != size {
		return nil, fmt.Errorf("%d bytes arrived, which make no %s", size, o.format.description)
	}
	return room, nil
}

// changeLength is resize for a slice of another length. old is its memory.
func (o *operator[T]) changeLength(dst *T, old []byte, size int) (room []byte, err error) {
	if o.MayRepeat() {
		o.oldValues.Save(o.Undo(), dst)
	}
	before := *dst
	room = o.format.memory.Resize(dst, size)
	if unsafe.SliceData(room) == unsafe.SliceData(old) {
		err = o.Overwrite(room, len(old))
	}
	if err != nil {
		*dst = before
	}
	return room, err
}

// Fold applies a user's reduce function.
func (o *operator[T]) Fold(left, right []byte) ([]byte, error) { return o.fold(left, right) }
