package link

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/copse/copse/internal/protocol/wire"
)

// A Mesh holds one member's links, for one version at a time. They open on
// first use, and the lower rank dials. Shut and Stopped are for any goroutine;
// the other methods are for the one that makes calls.
type Mesh struct {
	endpoint *Endpoint
	seat     uint64
	changed  chan struct{}
	stopped  atomic.Bool
	dialers  sync.WaitGroup

	mu        sync.Mutex
	version   *wire.Version
	rank      int
	links     []Link       // by rank; only the calling goroutine changes it
	wanted    map[int]bool // the ranks whose links a call has asked for, until they are open
	dials     context.Context
	stopDials context.CancelFunc
	// arrivals holds the links that no call has needed yet, the newest for each
	// rank. A peer may hear of a version, and dial, before this member does.
	arrivals map[int]arrival
	shutUpTo uint64
}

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
	m := &Mesh{endpoint: e, seat: seat, changed: make(chan struct{}, 1), arrivals: map[int]arrival{}, stopDials: func() {}}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.meshes[seat] = m
	return m
}

// Begin frees the links of earlier versions, and turns to this one.
func (m *Mesh) Begin(version *wire.Version, rank int) {
	m.free(version.Number - 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.version, m.rank = version, rank
	m.links, m.wanted = make([]Link, len(version.Seats)), map[int]bool{}
	m.dials, m.stopDials = context.WithCancel(context.Background())
	m.stopped.Store(version.Number <= m.shutUpTo)
}

// Link returns the open link to a rank, or nil.
func (m *Mesh) Link(rank int) Link { return m.links[rank] }

// Open moves towards an open link to the rank. If it is not open yet, Changed
// tells when to ask again.
func (m *Mesh) Open(rank int) (open bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[rank] != nil {
		return true, nil
	}
	if a, ok := m.arrivals[rank]; ok && a.version == m.version.Number {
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
		ctx, seats := m.dials, m.version.Seats
		request := &wire.LinkRequest{Seat: seats[rank].Number, Version: m.version.Number, Rank: uint32(m.rank)}
		m.dialers.Go(func() {
			l, err := m.endpoint.dial(ctx, seats[rank].Peer, request, len(seats))
			m.deliver(rank, arrival{request.Version, l, err})
		})
	}
	return false, nil
}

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
	if a.version <= m.shutUpTo || a.version < earlier.version {
		a.discard()
		return
	}
	earlier.discard()
	m.arrivals[rank] = a
	m.signal()
}

// Stopped reports whether the current version's links are shut.
func (m *Mesh) Stopped() bool { return m.stopped.Load() }

// Shut ends the links of every version up to the given one, and wakes a call
// that waits on them. Their memory stays until Begin or Close.
func (m *Mesh) Shut(version uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if version <= m.shutUpTo {
		return
	}
	m.shutUpTo = version
	for rank, a := range m.arrivals {
		if a.version <= version {
			a.discard()
			delete(m.arrivals, rank)
		}
	}
	if m.version.GetNumber() > version {
		return
	}
	m.stopped.Store(true)
	m.stopDials()
	for _, l := range m.links {
		if l != nil {
			l.shut()
		}
	}
	m.signal()
}

// AllVersions makes Shut end the mesh's links for good.
const AllVersions = ^uint64(0)

// Close frees every link, and accepts no more.
func (m *Mesh) Close() {
	m.endpoint.mu.Lock()
	delete(m.endpoint.meshes, m.seat)
	m.endpoint.mu.Unlock()
	m.free(AllVersions)
}

func (m *Mesh) free(version uint64) {
	m.Shut(version)
	m.mu.Lock()
	m.stopDials()
	links := m.links
	m.links = nil
	m.mu.Unlock()
	m.dialers.Wait()
	for _, l := range links {
		if l != nil {
			l.close()
		}
	}
}
