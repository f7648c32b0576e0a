package commit

import (
	"fmt"
	"hash/fnv"
	"strconv"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
)

// MaxTrace is how many calls a member may make before it checks, in a barrier,
// that the others made the same. So two members that differ always have the
// call in which they do in their traces.
const MaxTrace = 128

// AnyLength is the length of a call whose members need not agree on one.
const AnyLength = -1

// The two forms of a rooted operator.
const (
	FormDo          = "Do"
	FormSendReceive = "Send and Receive"
)

// A Signature is what stays the same in an operator's calls, and on which all
// members must agree. It is not changed once sealed.
type Signature struct {
	Kind, Name, Form, Root, Type, Reducer string
	// Upkeep marks a call that the library makes for its own ends.
	Upkeep bool

	hash uint64
}

// Seal returns the signature, ready for use in calls.
func (s Signature) Seal() *Signature {
	h := fnv.New64a()
	for _, field := range [...]string{s.Kind, s.Name, s.Form, s.Root, s.Type, s.Reducer} {
		_, _ = h.Write(append([]byte(field), 0))
	}
	s.hash = h.Sum64()
	return &s
}

// Hash is the same on all members that agree on the signature.
func (s *Signature) Hash() uint64 { return s.hash }

func (s *Signature) String() string { return describe(&wire.Call{Kind: s.Kind, Name: s.Name}) }

// A Call is one entry of a trace.
type Call struct {
	*Signature
	Length int
	InStep bool
	// Collects marks a wave that collects the call's inputs, so that its frames cannot pass for the call's own.
	Collects bool
}

// A trace follows the calls of the current step.
type trace struct {
	first  uint64 // the number of calls[0]
	calls  []Call
	digest uint64 // of all the step's calls
}

func (t *trace) reset() { t.first, t.calls, t.digest = 0, t.calls[:0], 0 }

func (t *trace) add(c Call) {
	t.calls = append(t.calls, c)
	detail := uint64(0)
	// A root that only receives does not know the length. It compares the sizes
	// in the frames instead.
	if c.Form != FormSendReceive {
		detail = uint64(c.Length) << 2
	}
	if c.InStep {
		detail |= 1
	}
	if c.Collects {
		detail |= 2
	}
	t.digest = mix(mix(t.digest^c.hash) ^ detail)
}

// mix scrambles x one-to-one, so that digests that once differ stay different
// under equal calls.
func mix(x uint64) uint64 {
	x *= 0x9e3779b97f4a7c15
	return x ^ x>>29
}

func (t *trace) message(step uint64) *wire.Trace {
	m := &wire.Trace{Step: step, First: t.first}
	for _, c := range t.calls {
		m.Calls = append(m.Calls, &wire.Call{
			Kind: c.Kind, Name: c.Name, Form: c.Form, Root: c.Root, Type: text.Safe(c.Type), Reducer: text.Safe(c.Reducer),
			Length: int64(c.Length), InStep: c.InStep,
		})
	}
	return m
}

// A memberTrace is a trace, with the id of its member.
type memberTrace struct {
	id    string
	trace *wire.Trace
}

// A position is a call's place in a version.
type position struct{ step, call uint64 }

func (p position) before(q position) bool {
	return p.step < q.step || p.step == q.step && p.call < q.call
}

// A claim is what one member called at a position.
type claim struct {
	id   string
	call *wire.Call
}

// claims holds the first that is known for each position.
type claims map[position]claim

// compare returns the first call in which a trace differs from the claims, or nil.
func (all claims) compare(w memberTrace) (*wire.Cause, position) {
	for i, call := range w.trace.GetCalls() {
		at := position{w.trace.Step, w.trace.First + uint64(i)}
		first, seen := all[at]
		if !seen {
			continue
		}
		if text := difference(first.id, first.call, w.id, call); text != "" {
			return wire.NewCause(wire.Kind_KIND_MISMATCH, []string{first.id, w.id}, "in step %d, %s", at.step, text), at
		}
	}
	return nil, position{}
}

// add takes in a trace's calls. A claim with a length replaces one without.
func (all claims) add(w memberTrace) {
	for i, call := range w.trace.GetCalls() {
		at := position{w.trace.Step, w.trace.First + uint64(i)}
		first, seen := all[at]
		if seen && difference(first.id, first.call, w.id, call) != "" {
			return
		}
		if !seen || first.call.Length == AnyLength && call.Length != AnyLength {
			all[at] = claim{w.id, call}
		}
	}
}

// findMismatch returns the earliest call on which two members differ, or nil.
func findMismatch(traces []memberTrace) (found *wire.Cause) {
	known, earliest := claims{}, position{}
	for _, w := range traces {
		if mismatch, at := known.compare(w); mismatch != nil && (found == nil || at.before(earliest)) {
			found, earliest = mismatch, at
		}
		known.add(w)
	}
	return found
}

// difference says how two members' calls differ, or returns "".
func difference(idA string, a *wire.Call, idB string, b *wire.Call) string {
	if a.Kind != b.Kind || a.Name != b.Name {
		return fmt.Sprintf("%s is at %s where %s is at %s", idA, describe(a), idB, describe(b))
	}
	var what, inA, inB string
	switch {
	case a.Form != b.Form:
		what, inA, inB = "form", a.Form, b.Form
	case a.Root != b.Root:
		what, inA, inB = "root", a.Root, b.Root
	case a.Type != b.Type:
		what, inA, inB = "type", a.Type, b.Type
	case a.Reducer != b.Reducer:
		what, inA, inB = "reducer", a.Reducer, b.Reducer
	case a.Length != b.Length && a.Length != AnyLength && b.Length != AnyLength:
		what, inA, inB = "length", strconv.FormatInt(a.Length, 10), strconv.FormatInt(b.Length, 10)
	case a.InStep != b.InStep:
		if b.InStep {
			idA, idB = idB, idA
		}
		return fmt.Sprintf("%s is inside a Step at %s and outside one at %s", describe(a), idA, idB)
	default:
		return ""
	}
	return fmt.Sprintf("%s has %s %s at %s and %s at %s", describe(a), what, inA, idA, inB, idB)
}

func describe(c *wire.Call) string {
	if c.GetName() == "" {
		return c.GetKind()
	}
	return fmt.Sprintf("%s %q", c.Kind, c.Name)
}
