package member

import (
	"github.com/copse/copse/internal/member/footprint"
	"github.com/copse/copse/internal/member/undo"
)

// A step that fails is undone, so that it starts from the same values when it is
// repeated. This file decides what must be saved for that.

// maxAlwaysSaved is the size in bytes up to which saving a destination costs too
// little to look for reasons not to.
const maxAlwaysSaved = 64 << 10

// Undo returns the log in which the call must save a variable before changing it.
func (o *Operator) Undo() *undo.Log { return &o.Group.state.overwritten }

// MayRepeat reports whether the program is one that repeats a step, and so whether
// the call saves numeric destinations. A fixed group's Steps and lone calls do not.
func (o *Operator) MayRepeat() bool { return o.mayRepeat || o.Group.step.inRound }

// isElastic reports whether a member can go on after the loss of another.
func (g *Group) isElastic(v *View) bool {
	return g.config.Shared != nil || g.config.Stateless || int(v.version.Rules.GetMin()) < v.Size()
}

// Overwrite checks that the call may write to the caller's memory, and saves what
// may be needed again. The first inUse bytes are the destination's old value, and
// the others its spare capacity.
func (o *Operator) Overwrite(memory []byte, inUse int) error {
	span := footprint.Of(memory)
	if err := o.Claim(span); err != nil {
		return err
	}
	g := o.Group
	switch {
	case !o.MayRepeat(), o.mayRide && !g.step.open: // what rides is written only after the commit
		return nil
	case len(memory) <= maxAlwaysSaved, g.mayHideState():
	case !g.step.open:
		return nil // no body has read it, and it is apart from the input
	case !g.state.read.Overlap(span):
		memory = memory[:min(inUse, len(memory))]
	}
	o.Undo().SaveBytes(memory)
	return nil
}

// mayHideState reports whether a destination could be part of the shared state
// although Claim accepts it. Only a Round is sure to follow its survey at once.
func (g *Group) mayHideState() bool {
	return g.config.Shared != nil && (!g.state.whole || !g.step.inRound)
}
