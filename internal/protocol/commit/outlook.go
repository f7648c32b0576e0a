package commit

import (
	"slices"
	"time"

	"github.com/copse/copse/internal/protocol/wire"
)

// An Outlook is what the driver knows of tasks, beyond their part in one group.
type Outlook struct {
	// Coming holds the ids of tasks that are running and may still ask to join.
	Coming []string
	// Returning holds those that have left the group with Leave, and are running.
	Returning []string
	// Closed says that no others will start.
	Closed bool
	// Ended holds how the tasks ended that are not running now.
	Ended []*wire.Departure
	// RestartsLeft has the ids of which a launcher has told that, and Spent those that
	// have ended for good. Known counts these and all other ids.
	RestartsLeft map[string]int
	Spent        map[string]bool
	Known        int
	// Resumed says that the group ran before, under a driver whose state is lost.
	Resumed bool

	// Lag is added to short timeouts, since on a busy host every task is late.
	Lag time.Duration
	// SilenceLimit, if set, returns how long an incarnation may at least be silent.
	SilenceLimit func(incarnation uint64) time.Duration
}

// MayRestart reports whether a task might be started again if it were lost.
func (o Outlook) MayRestart(id string) bool {
	left, told := o.RestartsLeft[id]
	return left > 0 || !told && !o.Closed
}

func (o Outlook) silenceLimit(incarnation uint64) time.Duration {
	if o.SilenceLimit == nil {
		return 0
	}
	return o.SilenceLimit(incarnation)
}

// Expect gives the coordinator the outlook. It matters only while Forming.
func (c *Coordinator) Expect(o Outlook) { c.outlook = o }

// Forming reports whether the next Ready may have to choose a version's members.
func (c *Coordinator) Forming() bool { return c.state.Version == nil || c.revoked }

// coming returns the running tasks that the group may wait for. Those that have left
// count only towards a new group of the same name.
func (c *Coordinator) coming() []string {
	if c.state.Version != nil {
		return c.outlook.Coming
	}
	return slices.Concat(c.outlook.Coming, c.outlook.Returning)
}

// isImpossible reports whether the tasks that have ended for good leave the group no
// way to its minimum, even if all the others come.
func (c *Coordinator) isImpossible() bool {
	rules, spent := c.state.Rules, c.outlook.Spent
	if len(spent) == 0 {
		return false
	}
	isSpent := func(id string) bool { return spent[id] && c.available[id] == 0 }
	if slices.ContainsFunc(c.required(), isSpent) {
		return true
	}
	if len(rules.Members) > 0 {
		return len(slices.DeleteFunc(slices.Clone(rules.Members), isSpent)) < int(rules.Min)
	}
	return c.outlook.Known >= int(rules.Size) && c.outlook.Known-len(spent) < int(rules.Min)
}
