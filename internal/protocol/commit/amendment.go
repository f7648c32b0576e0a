package commit

import "github.com/copse/copse/internal/protocol/wire"

// amendment returns what turns one version into the next. Sending that instead
// of the whole keeps the bytes of a recovery linear in the number of members.
//
// It relies on seats that stay keeping their order, and on their becoming holders
// all at once or not at all.
func amendment(previous, next *wire.Version) *wire.Amendment {
	a := &wire.Amendment{Version: withSeats(next, nil, nil), Promoted: true}
	unmatched := map[uint64]bool{}
	for _, s := range previous.Seats {
		unmatched[s.Number] = true
	}
	for rank, s := range next.Seats {
		if unmatched[s.Number] {
			delete(unmatched, s.Number)
			a.Promoted = a.Promoted && s.Holder
		} else {
			a.Added, a.Version.Seats = append(a.Added, uint32(rank)), append(a.Version.Seats, s)
		}
	}
	for rank, s := range previous.Seats {
		if unmatched[s.Number] {
			a.Removed = append(a.Removed, uint32(rank))
		}
	}
	return a
}

// amend returns the version that follows previous, or nil if a does not fit it.
func amend(previous *wire.Version, a *wire.Amendment) *wire.Version {
	newcomers, added, removed := a.Version.GetSeats(), a.Added, a.Removed
	if previous == nil || a.Version.GetNumber() != previous.Number+1 || len(newcomers) != len(added) {
		return nil
	}
	seats := make([]*wire.Seat, 0, len(previous.Seats)+len(added))
	admit := func() {
		for len(added) > 0 && added[0] == uint32(len(seats)) {
			seats, newcomers, added = append(seats, newcomers[0]), newcomers[1:], added[1:]
		}
	}
	admit()
	for rank, s := range previous.Seats {
		if len(removed) > 0 && removed[0] == uint32(rank) {
			removed = removed[1:]
			continue
		}
		if a.Promoted && !s.Holder {
			s = &wire.Seat{Number: s.Number, Peer: s.Peer, Holder: true, Since: s.Since}
		}
		seats = append(seats, s)
		admit()
	}
	if len(added)+len(removed) > 0 {
		return nil
	}
	return withSeats(a.Version, seats, previous.Rules)
}

// withSeats returns a shallow copy of v that has other seats and rules.
func withSeats(v *wire.Version, seats []*wire.Seat, rules *wire.Rules) *wire.Version {
	return &wire.Version{
		Number: v.Number, Seats: seats, Leader: v.Leader, LeaderLost: v.LeaderLost,
		Origin: v.Origin, Changes: v.Changes, Rules: rules, Restartable: v.Restartable,
	}
}
