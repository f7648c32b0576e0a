package link

import (
	"errors"
	"maps"
	"net"
	"slices"
	"syscall"
)

// IsExhausted reports whether a link failed because this process has run out of
// descriptors or memory, which is no fault of the other end.
func IsExhausted(err error) bool {
	return slices.ContainsFunc([]error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS}, func(lack error) bool { return errors.Is(err, lack) })
}

// A watchedListener fails the calls that wait for a link which it lacks the means to accept.
type watchedListener struct {
	net.Listener
	endpoint *Endpoint
}

func (l watchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if IsExhausted(err) {
		l.endpoint.mu.Lock()
		meshes := slices.Collect(maps.Values(l.endpoint.meshes))
		l.endpoint.mu.Unlock()
		for _, m := range meshes {
			m.failAccepts(err)
		}
	}
	return conn, err
}

// failAccepts gives err to the links that a call waits for a peer to dial.
func (m *Mesh) failAccepts(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for rank := range m.wanted {
		if _, arrived := m.arrivals[rank]; rank < m.rank && !arrived {
			m.arrivals[rank] = arrival{version: m.version, err: err}
			m.signal()
		}
	}
}
