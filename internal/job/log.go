package job

import (
	"time"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
)

// longStall is when a wait is first logged. It is logged again each time that it doubles.
const longStall = 10 * time.Second

func (j *Job) logStalls() {
	stalls := j.stalls()
	for _, name := range j.names {
		g, stall := j.groups[name], stalls[name]
		if stall.For < g.stallLogged {
			g.stallLogged = 0
		}
		if stall.For >= max(longStall, 2*g.stallLogged) {
			g.stallLogged = stall.For
			j.log.Warn().Str("group", name).Msg(j.describeStall(name, stalls).Text)
		}
	}
}

func describeChanges(v *wire.Version) string {
	var clauses []string
	for _, d := range v.Changes.GetLeft() {
		clauses = append(clauses, d.Public().String())
	}
	for _, id := range v.Changes.GetJoined() {
		clauses = append(clauses, id+" joined")
	}
	switch {
	case v.Origin != wire.Origin_ORIGIN_CHECKPOINT:
		return text.List(clauses)
	case len(clauses) == 0:
		return "going on from the checkpoint"
	}
	return text.List(clauses) + ", going on from the checkpoint"
}

func (j *Job) logVersion(group string, v *wire.Version) {
	entry, text := j.log.Info(), describeChanges(v)
	if text == "" {
		entry, text = j.log.Debug(), "new topology"
	}
	entry.Str("group", group).Uint64("version", v.Number).Int("members", len(v.Seats)).Msg(text)
}
