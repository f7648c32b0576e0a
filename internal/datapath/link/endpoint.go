package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/transport/handshake"
	"github.com/copse/copse/internal/transport/network"
	"github.com/copse/copse/topology"
)

// endpoints counts the open endpoints of this process.
var endpoints atomic.Int32

// SharesProcess reports whether several tasks run in this process, as in
// tests, so that a task which waits should let other goroutines run.
func SharesProcess() bool { return endpoints.Load() > 1 }

// Config describes an Endpoint.
type Config struct {
	ID          string
	Incarnation uint64
	Kind        network.LinkKind
	// Plaintext lets data between hosts go unencrypted, if the other end agrees.
	Plaintext bool
	Site      network.Site
	Key       handshake.Key
	Log       zerolog.Logger
}

// An Endpoint is where a task accepts links, for all its groups.
type Endpoint struct {
	config  Config
	peer    *wire.Peer
	servers []*handshake.Server

	mu     sync.Mutex
	meshes map[uint64]*Mesh // by seat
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
	e := &Endpoint{config: c, meshes: map[uint64]*Mesh{}}
	e.peer = &wire.Peer{
		Id: c.ID, Incarnation: c.Incarnation, Host: host, Cores: uint32(cores()), FirstCore: uint32(firstCore()),
		Address:   c.Site.Advertised(network.AddrOf(remote.Addr()).Port()).String(),
		Plaintext: c.Plaintext, AlwaysEncrypted: c.Kind == network.TLS,
	}
	e.servers = append(e.servers, handshake.Serve(watchedListener{remote, e}, c.Key, c.Log, e.acceptor(adoptTCP)))
	endpoints.Add(1)
	if c.Kind == network.TCP || c.Kind == network.TLS {
		return e, nil
	}
	local, err := listenLocal(c.Incarnation)
	if err == nil {
		e.peer.LocalAddress = local.Addr().String()
		e.servers = append(e.servers, handshake.Serve(watchedListener{local, e}, c.Key, c.Log, e.acceptor(acceptMemory)))
	} else if c.Kind == network.SHM {
		e.Close()
		return nil, err
	}
	return e, nil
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

// cores returns how many the host's tasks can keep busy. Go lowers GOMAXPROCS to a
// CPU quota, which they share, unless the user has set it for each process.
func cores() int {
	if os.Getenv("GOMAXPROCS") != "" {
		return runtime.NumCPU()
	}
	return min(runtime.NumCPU(), runtime.GOMAXPROCS(0))
}

// Peer says who the task is and how to reach it.
func (e *Endpoint) Peer() *wire.Peer { return e.peer }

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
		unpace(s)
	}
	l := newTCPLink(s)
	if isEncrypted {
		l.stream = newTLSStream(encrypted, s)
	}
	return l, nil
}

func (e *Endpoint) acceptor(adopt func(net.Conn) (Link, error)) handshake.Handler {
	return func(_ context.Context, conn net.Conn, intro []byte) error {
		var request wire.LinkRequest
		if err := proto.Unmarshal(intro, &request); err != nil {
			return err
		}
		e.mu.Lock()
		mesh := e.meshes[request.Seat]
		e.mu.Unlock()
		if mesh == nil || request.Rank >= topology.MaxMembers {
			return errors.New("a link for no known seat")
		}
		l, err := adopt(conn)
		switch {
		case err == nil:
			mesh.deliver(int(request.Rank), arrival{version: request.Version, link: l})
		case IsExhausted(err):
			mesh.deliver(int(request.Rank), arrival{version: request.Version, err: err})
		}
		return err
	}
}

// dial opens the best link that both ends allow.
func (e *Endpoint) dial(ctx context.Context, peer *wire.Peer, request *wire.LinkRequest, members int) (Link, error) {
	intro, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	privacy := handshake.BetweenHosts
	if e.peer.AlwaysEncrypted || peer.AlwaysEncrypted {
		privacy = handshake.Always
	} else if e.peer.Plaintext && peer.Plaintext {
		privacy = handshake.Never
	}
	try := func(network, address string, adopt func(net.Conn) (Link, error)) (Link, error) {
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
	if e.peer.LocalAddress != "" && peer.LocalAddress != "" && peer.Host == e.peer.Host {
		l, err := try("unix", peer.LocalAddress, func(conn net.Conn) (Link, error) {
			return offerMemory(conn, bulkSize(members))
		})
		if err == nil || e.config.Kind == network.SHM {
			return l, err
		}
	} else if e.config.Kind == network.SHM {
		return nil, errors.New("shm links were asked for, and the two tasks share no memory")
	}
	l, err := try("tcp", peer.Address, adoptTCP)
	if err != nil && peer.Host != e.peer.Host {
		err = fmt.Errorf("from %s to %s: %w (if both are alive: choose a network that they share with --network, "+
			"ports that a firewall lets through with --ports, or the address outside a NAT with --advertise)", e.peer.Host, peer.Host, err)
	}
	return l, err
}
