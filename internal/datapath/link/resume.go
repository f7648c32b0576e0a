package link

import (
	"math"
	"time"
)

// A link can outlast its version. At the start of the next, each end that has kept it sends
// a marker, and uses the link only once it has skipped all frames up to the other end's
// marker. So no frame of an old version is taken for one of the new. An end that cannot keep
// the link closes it. The other end then gets no marker, and the two make a new link.

// markerStep is the Step of a marker, whose Signature is the version that begins.
const markerStep = math.MaxUint64

// SuspensionLimit is how long links stay open in a cut that is not decided. Shutting them
// is what stops a member that has not heard of the cut. This is less than the time after
// which the others may give up a step without that member.
const SuspensionLimit = 200 * time.Millisecond

// Suspend stops the calls of a version as Shut does, but leaves its links open, so that
// Begin can keep those that the next version has too. Until it is called with decided set,
// which says that all members have stopped, that lasts only for the SuspensionLimit.
func (m *Mesh) Suspend(version uint64, decided bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if version > m.stoppedUpTo {
		m.stop(version)
		if m.version == version && m.alarm.set() {
			m.expiry = time.AfterFunc(SuspensionLimit, func() { m.Shut(version) })
		} else {
			m.shut(version)
		}
	}
	if decided && m.version == version {
		m.cancelExpiry()
	}
}

func (m *Mesh) cancelExpiry() {
	if m.expiry != nil {
		m.expiry.Stop()
	}
}

// NoteBroken keeps the link to a rank out of the next version.
func (m *Mesh) NoteBroken(rank int) { m.broken[rank] = true }

// IsResuming reports whether the link to a rank lacks only the other end's marker. It is
// Sleep, and not Changed, that tells when to ask Open again.
func (m *Mesh) IsResuming(rank int) bool { return m.kept[rank] != nil }

// keep takes the links that a new version can use out of the current one, and sends their markers.
// The caller holds mu.
func (m *Mesh) keep(version uint64, seats []Seat) map[int]*keptLink {
	isSuspended := m.shutUpTo < m.version && m.version <= m.stoppedUpTo
	if !isSuspended || version <= m.stoppedUpTo || pieceSize(len(seats)) != pieceSize(len(m.seats)) {
		return nil
	}
	formerRanks := map[uint64]int{}
	for rank, l := range m.links {
		if l != nil && !m.broken[rank] && l.isBetweenFrames() {
			formerRanks[m.seats[rank].Number] = rank
		}
	}
	kept := map[int]*keptLink{}
	for rank, s := range seats {
		former, ok := formerRanks[s.Number]
		if !ok || m.seats[former] != s {
			continue
		}
		delete(formerRanks, s.Number)
		if done, _ := m.links[former].Send(&Header{Step: markerStep, Signature: version}, nil, false); done {
			kept[rank], m.links[former] = &keptLink{Link: m.links[former]}, nil
		}
	}
	return kept
}

// resume moves a kept link on, and reports whether it still lacks the other end's marker. If
// not, the link is open or gone. It is gone too if the other end has dialled a new one.
func (m *Mesh) resume(rank int, k *keptLink) (waiting bool) {
	found, err := k.skipToMarker(m.version)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case found:
		m.links[rank] = k.Link
	case err == nil && m.arrivals[rank].version != m.version:
		return true
	default:
		k.close()
	}
	delete(m.kept, rank)
	return false
}

// A keptLink is a link of the last version, which may still hold frames of that.
type keptLink struct {
	Link
	rest int // of the payload being skipped
}

// skipToMarker discards what has arrived, up to the marker of a version.
func (k *keptLink) skipToMarker(version uint64) (found bool, err error) {
	for {
		for k.rest > 0 {
			piece, err := k.Peek(k.rest)
			if len(piece) == 0 {
				return false, err
			}
			k.Discard(len(piece))
			k.rest -= len(piece)
		}
		var h Header
		if ok, err := k.Next(&h); !ok || err != nil {
			return false, err
		}
		if h.Step == markerStep && h.Signature == version && h.Length == 0 {
			return true, nil
		}
		k.rest = h.Length
	}
}
