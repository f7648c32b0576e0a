package plan_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/copse/copse/internal/datapath/plan"
)

// A term stands for bytes, and records how they came about.
type term struct {
	text   string // "rank.input", or "(left right)"
	lo, hi int    // the places of its first and last contributor
	size   string // terms of one size have the same
}

// A cell is the smallest part of a window that any op names.
type cell struct{ value, scratch, index int }

// A member is a rank in a replay.
type member struct {
	*plan.Plan
	contract
	sent, received int
	memory         map[cell]term
	sizes          map[int]string // by value
}

// A replay runs plans on terms, over links that buffer nothing. It tries one
// order of events; checkLanes shows that every other has the same outcome.
type replay struct {
	members []*member
	cells   int // in a window
	ordered bool
}

func cellsOf(ref plan.Ref, n int) (cells []cell) {
	lo, hi := ref.Bounds(n)
	for i := lo; i < hi; i++ {
		if ref.Scratch > 0 {
			cells = append(cells, cell{scratch: ref.Scratch, index: i})
		} else {
			cells = append(cells, cell{value: ref.Value, index: i})
		}
	}
	return cells
}

func (r *replay) run() error {
	for moved := true; moved; {
		moved = false
		for rank, m := range r.members {
			for r.ready(rank) {
				op := m.Receives[m.received]
				if err := r.apply(m, op); err != nil {
					return fmt.Errorf("rank %d, %+v: %w", rank, op, err)
				}
				m.received, moved = m.received+1, true
			}
		}
	}
	for rank, m := range r.members {
		if m.sent < len(m.Sends) || m.received < len(m.Receives) {
			return fmt.Errorf("rank %d is stuck after %d sends and %d receives", rank, m.sent, m.received)
		}
	}
	return nil
}

func hasPeer(op plan.Op) bool { return op.Kind != plan.Copy && op.Kind != plan.Merge }

// ready reports whether a rank's next receive can run, along with its send.
func (r *replay) ready(rank int) bool {
	m := r.members[rank]
	if m.received == len(m.Receives) || m.Receives[m.received].After > m.sent {
		return false
	}
	op := m.Receives[m.received]
	if !hasPeer(op) {
		return true
	}
	peer := r.members[op.Peer]
	return peer.sent < len(peer.Sends) && peer.Sends[peer.sent].Peer == rank && peer.Sends[peer.sent].After <= peer.received
}

func (r *replay) apply(m *member, op plan.Op) error {
	type operand struct {
		*member
		plan.Ref
	}
	var operands []operand
	if op.Kind != plan.Receive {
		operands = append(operands, operand{m, op.Src})
	}
	if op.Kind == plan.Merge {
		operands = append(operands, operand{m, op.Other})
	}
	if hasPeer(op) {
		peer := r.members[op.Peer]
		operands = append(operands, operand{peer, peer.Sends[peer.sent].Src})
		peer.sent++
	}
	dst := cellsOf(op.Dst, r.cells)
	result := make([]term, len(dst))
	for i, o := range operands {
		if o.Part != op.Dst.Part || o.Parts != op.Dst.Parts {
			return fmt.Errorf("part %+v goes to another part", o.Ref)
		}
		for j, c := range cellsOf(o.Ref, r.cells) {
			t, ok := o.memory[c]
			if !ok || t.size != o.sizes[o.Value] {
				return fmt.Errorf("%+v holds nothing of its value", o.Ref)
			}
			if i > 0 {
				var err error
				if t, err = r.combine(op.Kind, result[j], t); err != nil {
					return err
				}
			}
			result[j] = t
			if r.ordered && op.Kind == plan.Merge {
				delete(o.memory, c) // the executor lets go of it
			}
		}
	}
	if _, isOutput := m.outputs[op.Dst.Value]; r.ordered && op.Kind == plan.Merge && (isOutput || op.Dst.Scratch > 0) {
		return errors.New("a user's function returns new memory, so its result must be a temporary")
	}
	return m.store(op.Dst, dst, result, r.ordered)
}

func (r *replay) combine(kind plan.Kind, a, b term) (term, error) {
	size := a.size
	switch {
	case r.ordered && (kind != plan.Merge || a.hi+1 != b.lo):
		return term{}, fmt.Errorf("%s and %s are not merged as neighbours, in order", a.text, b.text)
	case r.ordered:
		size += b.size
	case a.size != b.size:
		return term{}, fmt.Errorf("%s and %s may differ in size", a.text, b.text)
	case a.lo > b.lo:
		a, b = b, a // the built-in reducers commute, so only the nesting counts
	}
	return term{"(" + a.text + " " + b.text + ")", a.lo, max(a.hi, b.hi), size}, nil
}

func (m *member) store(ref plan.Ref, cells []cell, terms []term, ordered bool) error {
	_, isInput := m.inputs[ref.Value]
	_, isOutput := m.outputs[ref.Value]
	size, sized := m.sizes[ref.Value]
	switch isTemporary := ordered && ref.Value%2 == 0 && !isInput; {
	case ref.Scratch == 0 && !isOutput && !isTemporary:
		return fmt.Errorf("value %d is not the member's to write", ref.Value)
	case ref.Scratch > 0 && isOutput && !sized:
		return fmt.Errorf("output %d learns its size in scratch, and so gets no memory", ref.Value)
	case sized && slices.ContainsFunc(terms, func(t term) bool { return t.size != size }):
		return fmt.Errorf("%s may differ in size from value %d", terms[0].text, ref.Value)
	}
	m.sizes[ref.Value] = terms[0].size
	for i, c := range cells {
		m.memory[c] = terms[i]
	}
	return nil
}
