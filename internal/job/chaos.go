package job

import (
	"fmt"
	"slices"
)

// chaosTargets returns the members that the job could lose now, one at a time, if they
// were started again. If there are none, it says why.
func (j *Job) chaosTargets() (ids []string, whyNone string) {
	whyNone = "no group has members yet"
	seated, needed := map[uint64]bool{}, map[uint64]bool{}
	for _, name := range j.names {
		g := j.groups[name]
		seats, indispensable := g.Seats(), g.Indispensable()
		for _, seat := range seats {
			seated[seat.Peer.Incarnation] = true
		}
		if len(indispensable) == 0 {
			continue
		}
		if why := g.whyNoRestart(len(indispensable), len(seats)); why != "" {
			whyNone = fmt.Sprintf("group %q %s", name, why)
			// A newcomer is spared too, or it might never get as far as holding the state.
			for _, seat := range seats {
				needed[seat.Peer.Incarnation] = true
			}
		}
	}
	for incarnation, r := range j.runs {
		switch {
		case r.Outcome != nil || r.away():
		case !r.connected: // it may be dead, and still count as a holder
			return nil, "the driver is out of touch with a task"
		case seated[incarnation] && !needed[incarnation]:
			ids = append(ids, r.Peer.Id)
		}
	}
	if len(ids) == 0 {
		return nil, whyNone
	}
	slices.Sort(ids)
	return ids, ""
}

// whyNoRestart says why a group that can spare no holder cannot wait for the restart
// of one either. It returns "" if the group can.
func (g *group) whyNoRestart(holders, members int) string {
	entry := g.State().Entry
	switch {
	case entry.GetState() == "" && !entry.GetStateless():
		return "can spare no member, and takes no newcomer without task.Share or task.Stateless"
	case g.Forming() || holders < members:
		return "is changing its members, or ending"
	case holders == 1:
		return "has only one member"
	case g.rules.Min < g.rules.Size:
		return "is at its minimum"
	}
	return ""
}
