package driver

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/copse/copse/internal/commit"
	"github.com/copse/copse/internal/wire"
)

// longStall is when a wait is first logged. It is again each time that it doubles.
const longStall = 10 * time.Second

// logStalls says who waits for whom. Where those in turn wait in another group it
// says that too, which shows a deadlock between groups.
func (j *job) logStalls() {
	stalls := map[string]commit.Stall{}
	for name, g := range j.groups {
		stall, ok := g.Stall()
		if ok {
			stalls[name] = stall
		}
		if stall.For < g.stallLogged {
			g.stallLogged = 0
		}
	}
	for _, name := range j.names {
		g, stall := j.groups[name], stalls[name]
		if stall.For < max(longStall, 2*g.stallLogged) {
			continue
		}
		g.stallLogged = stall.For
		clauses := []string{stall.String()}
		for _, other := range j.names {
			further := stalls[other]
			further.Waiting = slices.DeleteFunc(slices.Clone(further.Waiting), func(id string) bool { return !slices.Contains(stall.Awaited, id) })
			if other != name && len(further.Waiting) > 0 {
				clauses = append(clauses, fmt.Sprintf("in group %q, %v", other, further))
			}
		}
		j.log.Warn().Str("group", name).Msg(strings.Join(clauses, "; "))
	}
}

func (j *job) logVersion(group string, v *wire.Version) {
	var clauses []string
	for _, d := range v.Changes.GetLeft() {
		clauses = append(clauses, d.Public().String())
	}
	for _, id := range v.Changes.GetJoined() {
		clauses = append(clauses, id+" joined")
	}
	const most = 5
	if len(clauses) > most {
		clauses = append(clauses[:most], fmt.Sprintf("and %d more changes", len(clauses)-most))
	}
	entry := j.log.Info()
	switch {
	case v.Origin == wire.Origin_ORIGIN_CHECKPOINT:
		clauses = append(clauses, "going on from the checkpoint")
	case len(clauses) == 0:
		entry, clauses = j.log.Debug(), []string{"new topology"}
	}
	entry.Str("group", group).Uint64("version", v.Number).Int("members", len(v.Seats)).Msg(strings.Join(clauses, ", "))
}

func (j *job) logUnwitnessed(r *run) {
	j.log.Warn().Msgf("%s does not answer, and no other task is there to confirm that; the driver may be cut off, so it waits", r.Peer.Id)
}
