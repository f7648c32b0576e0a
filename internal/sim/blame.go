package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/copse/copse/internal/protocol/wire"
)

// checkAbort checks a final decision: the others get an abort only if its member goes
// on or they cannot do without it, and always get it if that member has gone on.
func (h *history) checkAbort(d *wire.Decision) {
	version, survivors := h.latest.Number, h.survivors()
	if h.expired[version] || d.Cause.Permanent {
		return
	}
	wentOn := h.wentOn[version]
	mayLinger := func(g *group) bool { return g.unreachable || g.dead }
	switch aborted := d.Cause.Kind == wire.Kind_KIND_ABORTED; {
	case aborted && wentOn == nil && len(survivors) > int(h.w.rules.Min) && !slices.ContainsFunc(survivors, mayLinger):
		h.w.failf("unjust abort: %s", d.Cause.Text)
	case !aborted && slices.Contains(survivors, wentOn):
		h.w.failf("not uniform: %s went on after its error, and the others hear that %s", wentOn.name, d.Cause.Text)
	}
}

// checkExpulsion checks that a task which answers is expelled only if its links keep breaking.
func (h *history) checkExpulsion(g *group, d *wire.Departure) {
	has := func(phrase string) bool { return strings.Contains(d.Detail, phrase) }
	var just bool
	switch {
	case has(silent) || has("the group has ended"):
		just = true
	case has("it gave up"):
		just = h.expired[h.latest.Number]
	case has("cannot honour") || has("makes no sense"):
		h.w.failf("a directive does not fit its member: %s", d.Detail)
	case has("link"):
		just = h.isLinkAtFault(g, d)
		h.w.seen["expulsion for a link"]++
	case has("at a deadline"):
		just = g.unreachable && h.expired[h.latest.Number]
		h.w.seen["expulsion for committing alone"]++
	default:
		just = g.dead || g.unreachable
		h.w.seen["expulsion for no answer"]++
	}
	if !just {
		h.w.failf("unjust: %v", d.Public())
	}
}

// A victim is a task that was expelled in another's place.
type victim struct {
	*task
	at time.Duration
}

func (h *history) isLinkAtFault(g *group, d *wire.Departure) bool {
	if g.isolated {
		return true
	}
	breaks := 0
	for ids, n := range h.breaks {
		if slices.Contains(ids[:], d.Id) {
			breaks += n
		}
	}
	// After one such expulsion, its two hosts get no second chance.
	if breaks > 1-min(h.w.seen["expulsion for a link"], 1) {
		return true
	}
	// One broken link does not tell which end is at fault, but a second to another host does.
	for _, other := range h.survivors() {
		if other.isolated && strings.Contains(d.Detail, other.peer.Id) {
			last := h.victims[other.task]
			h.victims[other.task] = victim{g.task, h.w.now}
			recent := last.task != nil && h.w.now-last.at < time.Minute && last.at > h.w.driver.started && other.seatedSince < last.at
			return !recent || last.peer.Host == g.peer.Host || len(h.breaks) > 0 || h.w.seen["isolation"] > 1
		}
	}
	return false
}
