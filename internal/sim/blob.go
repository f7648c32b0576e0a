package sim

import (
	"slices"

	"github.com/copse/copse/internal/protocol/wire"
)

func (l *links) Offer(blob []byte) { l.offered = blob }

// Fetch hangs while the source is frozen, and for good if that has vanished. Over a
// broken link it fails or hangs.
func (l *links) Fetch(source *wire.Seat, done func([]byte)) (cancel func()) {
	peer, cancelled := l.tasks[source.Peer.Incarnation-1], false
	answer := func(blob []byte) {
		l.after(l.delay(), func() {
			l.do(func() {
				if !cancelled {
					l.logf(l.name, "fetches %d bytes from %s", len(blob), peer.name)
					l.seen[map[bool]string{true: "fetch", false: "failed fetch"}[blob != nil]]++
					done(blob)
					l.wake()
					l.mayInjectFault(l.task)
				}
			})
		})
	}
	l.mayInjectFault(peer)
	l.after(l.delay(), func() {
		switch broken := l.isolated || peer.isolated || l.network.broken[brokenLink{0, pairOf(l.peer.Id, peer.peer.Id)}]; {
		case l.exhausted, peer.dead && peer.closesOnDeath, broken && l.chance(0.5):
			answer(nil)
		case !broken:
			peer.do(func() {
				i := slices.IndexFunc(peer.links, func(theirs *links) bool { return theirs.seat == source.Number })
				answer(peer.links[i].offered)
			})
		}
	})
	return func() { cancelled = true }
}
