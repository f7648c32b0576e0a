package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/transport/handshake"
	"github.com/copse/copse/internal/transport/network"
)

// endpoints counts the open endpoints of this process.
var endpoints atomic.Int32

// Config describes an Endpoint.
type Config struct {
	// Incarnation names the socket for shared memory.
	Incarnation uint64
	// MaxRanks bounds the ranks that may dial, and so the links that wait to be claimed.
	MaxRanks int
	Kind     network.LinkKind
	// Plaintext lets data between hosts go unencrypted, if the other end agrees.
	Plaintext bool
	Site      network.Site
	Key       handshake.Key
	Log       zerolog.Logger
}

// An Address says how to reach an endpoint.
type Address struct {
	// Host is equal for endpoints that can share memory.
	Host string
	// TCP and Local are where it accepts links. Local is empty if it offers no shared memory.
	TCP, Local string
	// Plaintext and AlwaysEncrypted are its wishes for TCP links.
	Plaintext, AlwaysEncrypted bool
}

// An Endpoint is where a task accepts links, for all its groups.
type Endpoint struct {
	config  Config
	address Address
	servers []*handshake.Server
	// extraFlows counts the connections of its bundles, apart from the first of each.
	extraFlows atomic.Int32
	warnOfTCP  sync.Once

	mu      sync.Mutex
	meshes  map[uint64]*Mesh  // by seat
	bundles map[uint64]*flows // by id
	// newBundle is closed, and replaced, when one is added.
	newBundle chan struct{}
}

// Listen opens an endpoint for one incarnation of a task.
func Listen(c Config) (*Endpoint, error) {
	host, err := hostOf(c.Site)
	if err != nil {
		return nil, err
	}
	remote, err := c.Site.Listen(nil)
	if err != nil {
		return nil, err
	}
	e := &Endpoint{config: c, meshes: map[uint64]*Mesh{}, bundles: map[uint64]*flows{}, newBundle: make(chan struct{})}
	e.address = Address{
		Host: host, TCP: c.Site.Advertised(network.AddrOf(remote.Addr()).Port()).String(),
		Plaintext: c.Plaintext, AlwaysEncrypted: c.Kind == network.TLS,
	}
	e.servers = append(e.servers, handshake.Serve(watchedListener{remote, e}, c.Key, c.Log, e.acceptor(adoptTCP)))
	endpoints.Add(1)
	if c.Kind == network.TCP || c.Kind == network.TLS {
		return e, nil
	}
	local, err := listenLocal(c.Incarnation)
	switch {
	case err == nil:
		e.address.Local = local.Addr().String()
		e.servers = append(e.servers, handshake.Serve(watchedListener{local, e}, c.Key, c.Log, e.acceptor(acceptMemory)))
	case c.Kind == network.SHM:
		e.Close()
		return nil, err
	case runtime.GOOS == "linux":
		e.noteNoSharedMemory(err)
	}
	return e, nil
}

func (e *Endpoint) noteNoSharedMemory(cause error) {
	e.warnOfTCP.Do(func() {
		e.config.Log.Warn().Err(cause).Msg("shared memory is not available, so this task uses TCP within its host, which is slower")
	})
}

// hostOf names a host so that tasks have the same only if they can share memory.
// That takes one network namespace. Containers may have one name and a namespace
// each, but then their addresses differ.
func hostOf(site network.Site) (string, error) {
	name, err := os.Hostname()
	if !site.IP.IsLoopback() {
		name += "/" + site.IP.String()
	}
	return name, err
}

// Address says how to reach the endpoint.
func (e *Endpoint) Address() Address { return e.address }

// Close stops accepting links. Those that are open belong to their meshes.
func (e *Endpoint) Close() {
	for _, s := range e.servers {
		s.Close()
	}
	endpoints.Add(-1)
}

func adoptTCP(conn net.Conn) (Link, error) {
	withinHost := network.WithinHost(conn)
	encrypted, isEncrypted := conn.(handshake.Encrypted)
	if isEncrypted {
		conn = encrypted.Carrier.Conn
	}
	s, err := detach(conn)
	if err != nil {
		return nil, err
	}
	if withinHost {
		disablePacing(s)
	}
	l := newTCPLink(s)
	if isEncrypted {
		l.stream = newTLSStream(encrypted, s)
	}
	return l, nil
}

// A request introduces a link to the endpoint that accepts it.
type request struct {
	// Seat is the one that is dialled, which also stands for its group. Rank is the one that dials.
	Seat, Version uint64
	Rank          uint32
	// Bundle is a random id for a link between hosts, and otherwise 0. Flow numbers its connections.
	Bundle uint64
	Flow   uint8
}

func (r request) encode() ([]byte, error) { return binary.Append(nil, binary.LittleEndian, r) }

func (e *Endpoint) acceptor(adopt func(net.Conn) (Link, error)) handshake.Handler {
	return func(ctx context.Context, conn net.Conn, intro []byte) error {
		var request request
		if _, err := binary.Decode(intro, binary.LittleEndian, &request); err != nil {
			return err
		}
		e.mu.Lock()
		mesh := e.meshes[request.Seat]
		e.mu.Unlock()
		if mesh == nil || int64(request.Rank) >= int64(e.config.MaxRanks) {
			return errors.New("a link for no known seat")
		}
		if request.Version == blobVersion {
			return mesh.serveBlob(conn)
		}
		l, err := adopt(conn)
		switch {
		case request.Flow > 0:
			if err == nil {
				err = e.addFlow(ctx, request.Bundle, int(request.Flow), l)
			}
		case err == nil:
			mesh.deliver(int(request.Rank), arrival{version: request.Version, link: e.bundle(l, request.Bundle, nil)})
		case IsExhausted(err):
			mesh.deliver(int(request.Rank), arrival{version: request.Version, err: err})
		}
		return err
	}
}

// privacy says when a connection to a peer is encrypted.
func (e *Endpoint) privacy(peer Address) handshake.Privacy {
	switch {
	case e.address.AlwaysEncrypted || peer.AlwaysEncrypted:
		return handshake.Always
	case e.address.Plaintext && peer.Plaintext:
		return handshake.Never
	}
	return handshake.BetweenHosts
}

// dial opens the best link that both ends allow.
func (e *Endpoint) dial(ctx context.Context, peer Address, request request, members int) (Link, error) {
	var noMemory error
	if e.address.Local != "" && peer.Local != "" && peer.Host == e.address.Host {
		l, err := e.connect(ctx, "unix", peer.Local, handshake.Never, request, func(conn net.Conn) (Link, error) {
			return offerMemory(conn, pieceSize(members))
		})
		if err == nil || e.config.Kind == network.SHM {
			return l, err
		}
		noMemory = err
	} else if e.config.Kind == network.SHM {
		return nil, errors.New("shm links were asked for, and the two tasks share no memory")
	}
	dialFlow := func(ctx context.Context, flow int) (Link, error) {
		request.Flow = uint8(flow)
		return e.connect(ctx, "tcp", peer.TCP, e.privacy(peer), request, adoptTCP)
	}
	if peer.Host == e.address.Host {
		l, err := dialFlow(ctx, 0)
		if err == nil && noMemory != nil { // if both fail, the peer is gone
			e.noteNoSharedMemory(noMemory)
		}
		return l, err
	}
	request.Bundle = rand.Uint64() | 1
	l, err := dialFlow(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("from %s to %s: %w (if both are alive: choose a network that they share with --network, "+
			"ports that a firewall lets through with --ports, or the address outside a NAT with --advertise)", e.address.Host, peer.Host, err)
	}
	return e.bundle(l, request.Bundle, dialFlow), nil
}

// connect makes one connection, and gives it to adopt.
func (e *Endpoint) connect(ctx context.Context, network, address string, privacy handshake.Privacy, request request,
	adopt func(net.Conn) (Link, error),
) (Link, error) {
	intro, err := request.encode()
	if err != nil {
		return nil, err
	}
	conn, err := handshake.Dial(ctx, network, address, e.config.Key, privacy, intro)
	if err != nil {
		return nil, err
	}
	l, err := adopt(conn)
	if err != nil {
		_ = conn.Close()
	}
	return l, err
}
