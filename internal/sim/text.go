package sim

import (
	"fmt"
	"strings"

	"github.com/copse/copse/internal/protocol/wire"
)

// These give messages one short line in the log, and cost nothing without one.
type (
	statusText    struct{ status *wire.Status }
	directiveText struct{ directive *wire.Directive }
	versionText   struct{ version *wire.Version }
	decisionText  struct{ decision *wire.Decision }
)

func clause(holds bool, format string, args ...any) string {
	if !holds {
		return ""
	}
	return ", " + fmt.Sprintf(format, args...)
}

func (t statusText) String() string {
	s := t.status
	return fmt.Sprintf("seat %d, version %d", s.Seat, s.Version) + clause(s.Entered, "entered") +
		clause(s.Wait != nil, "waits for %v", s.Wait.GetPeers()) +
		clause(s.Report != nil, "reports %d steps (%s)", s.Report.GetCommit().GetSteps(), s.Report.GetCause().GetText()) +
		clause(s.Reaction != 0, "%v", s.Reaction) + clause(s.WantsNext, "wants the next") + clause(s.Departure != nil, "%v", s.Departure.Public())
}

func (t directiveText) String() string {
	d := t.directive
	if d.Out != nil {
		return fmt.Sprintf("out, %v: %s", d.Out.Kind, d.Out.Text)
	}
	return fmt.Sprintf("version %d", d.Number) + clause(d.Amendment != nil, "as an amendment") + clause(len(d.Arrivals) > 0, "arrivals %v", d.Arrivals) +
		clause(d.Revoked, "revoked") + clause(d.Decision != nil, "%v", decisionText{d.Decision}) +
		clause(d.Blob != nil, "blob %x", d.Blob.GetDigest()) + clause(d.Blob.GetSource() != nil, "from %s", d.Blob.GetSource().GetPeer().GetId())
}

func (t versionText) String() string {
	v := t.version
	var text strings.Builder
	fmt.Fprintf(&text, "version %d, led by %s%s", v.Number, v.Leader, clause(v.Origin != 0, "%v", v.Origin))
	for _, s := range v.Seats {
		fmt.Fprintf(&text, ", %s#%d", s.Peer.Id, s.Peer.Incarnation)
		if !s.Holder {
			text.WriteString(" (new)")
		}
	}
	return text.String()
}

func (t decisionText) String() string {
	d := t.decision
	return fmt.Sprintf("%d steps stand, then %v: %s", d.Commit.GetSteps(), d.Cause.GetKind(), d.Cause.GetText()) + clause(d.Provisional, "provisionally")
}
