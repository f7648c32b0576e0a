package link

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Mesh holds one member's links, for one version at a time. They open on
// first use, and the lower rank dials. Shut, Suspend, Stopped, Offer and Fetch are
// for any goroutine; the other methods are for the one that makes calls.
type Mesh struct {
	endpoint *Endpoint
	seat     uint64
	changed  chan struct{}
	stopped  atomic.Bool
	alarm    alarm        // set while the links are suspended
	broken   map[int]bool // by rank; only for the calling goroutine
	outbox   *outbox      // of the version, once it needs one; only for the calling goroutine
	dialers  sync.WaitGroup
	fetchers sync.WaitGroup

	mu        sync.Mutex
	version   uint64
	seats     []Seat // by rank
	rank      int
	links     []Link            // by rank; only the calling goroutine changes it
	kept      map[int]*keptLink // by rank, until they are open; only the calling goroutine changes it
	wanted    map[int]bool      // the ranks whose links a call has asked for, until they are open
	dials     context.Context
	stopDials context.CancelFunc
	// arrivals holds the links that no call has needed yet, the newest for each
	// rank. A peer may hear of a version, and dial, before this member does.
	arrivals map[int]arrival
	// No call runs in the versions up to stoppedUpTo. Those up to shutUpTo have their links shut too.
	stoppedUpTo, shutUpTo uint64
	expiry                *time.Timer // of a suspension
	offered               []byte
}

// A Seat says how to reach one member's mesh.
type Seat struct {
	Number uint64
	Address
}

// An arrival is a link that has opened, or the reason why it has not.
type arrival struct {
	version uint64
	link    Link
	err     error
}

func (a arrival) discard() {
	if a.link != nil {
		a.link.close()
	}
}

// NewMesh starts to accept links for a seat.
func (e *Endpoint) NewMesh(seat uint64) *Mesh {
	m := &Mesh{endpoint: e, seat: seat, changed: make(chan struct{}, 1), alarm: newAlarm(), arrivals: map[int]arrival{}, stopDials: func() {}}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.meshes[seat] = m
	return m
}

// Begin turns to a version. It frees the links of the last, except for those that it can keep.
func (m *Mesh) Begin(version uint64, seats []Seat, rank int) {
	m.mu.Lock()
	kept := m.keep(version, seats)
	m.mu.Unlock()
	m.free(version - 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.version, m.seats, m.rank = version, seats, rank
	m.links, m.kept, m.wanted, m.broken = make([]Link, len(seats)), kept, map[int]bool{}, map[int]bool{}
	m.dials, m.stopDials = context.WithCancel(context.Background())
	m.alarm.reset()
	m.stopped.Store(version <= m.stoppedUpTo)
	if m.stopped.Load() {
		m.shutLinks()
	}
}

// Link returns the open link to a rank, or nil.
func (m *Mesh) Link(rank int) Link { return m.links[rank] }

// Open moves towards an open link to the rank. If it is not open yet, Changed
// tells when to ask again.
func (m *Mesh) Open(rank int) (open bool, err error) {
	if k := m.kept[rank]; k != nil && m.resume(rank, k) {
		return false, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[rank] != nil {
		return true, nil
	}
	if a, ok := m.arrivals[rank]; ok && a.version == m.version {
		if a.err != nil {
			return false, a.err // it stays, since nobody will dial again
		}
		delete(m.arrivals, rank)
		delete(m.wanted, rank)
		m.links[rank] = a.link
		return true, nil
	}
	first := !m.wanted[rank]
	m.wanted[rank] = true
	if rank > m.rank && first && !m.stopped.Load() {
		ctx, seats := m.dials, m.seats
		request := request{Seat: seats[rank].Number, Version: m.version, Rank: uint32(m.rank)}
		m.dialers.Go(func() {
			l, err := m.endpoint.dial(ctx, seats[rank].Address, request, len(seats))
			m.deliver(rank, arrival{request.Version, l, err})
		})
	}
	return false, nil
}

// Sleep blocks until there is data from one rank or room towards another, either
// link breaks, the version stops, or the time is up. A negative rank stands for none.
func (m *Mesh) Sleep(from, to int, timeout time.Duration) {
	var links [2]Link
	for i, rank := range [...]int{from, to} {
		if k := m.kept[rank]; k != nil {
			links[i] = k.Link
		} else if rank >= 0 {
			links[i] = m.links[rank]
		}
	}
	sleep(links[0], links[1], timeout, m.alarm...)
}

// IsSocket reports whether the link to a rank is TCP. A negative rank stands for none.
func (m *Mesh) IsSocket(rank int) (is bool) {
	if rank >= 0 {
		_, is = m.links[rank].(Corker)
	}
	return is
}

// SharesProcess reports whether other tasks run in this process, as in tests.
func (*Mesh) SharesProcess() bool { return endpoints.Load() > 1 }

// Changed is signalled when a link arrives, a dial fails, or the mesh is shut.
func (m *Mesh) Changed() <-chan struct{} { return m.changed }

func (m *Mesh) signal() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *Mesh) deliver(rank int, a arrival) {
	m.mu.Lock()
	defer m.mu.Unlock()
	earlier := m.arrivals[rank]
	if a.version <= m.stoppedUpTo || a.version < earlier.version {
		a.discard()
		return
	}
	earlier.discard()
	m.arrivals[rank] = a
	m.signal()
}

// Stopped reports whether the current version's links are shut or suspended.
func (m *Mesh) Stopped() bool { return m.stopped.Load() }

// Shut ends the links of every version up to the given one, and wakes a call
// that waits on them. Their memory stays until Begin or Close.
func (m *Mesh) Shut(version uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop(version)
	m.shut(version)
}

// stop ends the calls and dials of every version up to the given one. The caller holds mu.
func (m *Mesh) stop(version uint64) {
	if version <= m.stoppedUpTo {
		return
	}
	m.stoppedUpTo = version
	for rank, a := range m.arrivals {
		if a.version <= version {
			a.discard()
			delete(m.arrivals, rank)
		}
	}
	if m.version <= version {
		m.stopped.Store(true)
		m.stopDials()
		m.signal()
	}
}

// shut follows stop.
func (m *Mesh) shut(version uint64) {
	if version <= m.shutUpTo {
		return
	}
	m.shutUpTo = version
	if m.version <= version {
		m.shutLinks()
	}
}

func (m *Mesh) shutLinks() {
	m.cancelExpiry()
	for _, l := range m.allLinks() {
		l.shut()
	}
}

func (m *Mesh) allLinks() []Link {
	all := slices.DeleteFunc(slices.Clone(m.links), func(l Link) bool { return l == nil })
	for _, k := range m.kept {
		all = append(all, k.Link)
	}
	return all
}

// AllVersions makes Shut end the mesh's links for good.
const AllVersions = ^uint64(0)

// Close frees every link, and accepts no more.
func (m *Mesh) Close() {
	m.endpoint.mu.Lock()
	delete(m.endpoint.meshes, m.seat)
	m.endpoint.mu.Unlock()
	m.free(AllVersions)
	m.fetchers.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.alarm {
		w.socket.close()
	}
	m.alarm = nil
}

func (m *Mesh) free(version uint64) {
	m.Shut(version)
	m.mu.Lock()
	m.stopDials()
	links := m.allLinks()
	m.links, m.kept = nil, nil
	m.mu.Unlock()
	m.dialers.Wait()
	m.outbox.close()
	m.outbox = nil
	for _, l := range links {
		l.close()
	}
}
