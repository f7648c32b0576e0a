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

	"github.com/copse/copse/internal/handshake"
	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/topology"
)

// A Kind says which links a task uses.
type Kind string

// The kinds of link.
const (
	Auto Kind = "auto" // shared memory where it works, otherwise TCP
	SHM  Kind = "shm"
	TCP  Kind = "tcp"
)

// ParseKind checks a user's choice. The empty string is Auto.
func ParseKind(s string) (Kind, error) {
	switch k := Kind(s); k {
	case "":
		return Auto, nil
	case Auto, SHM, TCP:
		return k, nil
	}
	return "", fmt.Errorf("unknown link %q: choose auto, shm or tcp", s)
}

// endpoints counts the open endpoints of this process.
var endpoints atomic.Int32

// SharesProcess reports whether several tasks run in this process, as in
// tests, so that a task which waits should let other goroutines run.
func SharesProcess() bool { return endpoints.Load() > 1 }

// An Endpoint is where a task accepts links, for all its groups.
type Endpoint struct {
	peer    *wire.Peer
	kind    Kind
	key     handshake.Key
	servers []*handshake.Server

	mu     sync.Mutex
	meshes map[uint64]*Mesh // by seat
}

// Listen opens an endpoint on loopback for one incarnation of a task.
func Listen(id string, incarnation uint64, kind Kind, key handshake.Key, log zerolog.Logger) (*Endpoint, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	e := &Endpoint{kind: kind, key: key, meshes: map[uint64]*Mesh{}}
	e.peer = &wire.Peer{Id: id, Incarnation: incarnation, Host: host, Cores: uint32(cores())}

	remote, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	e.peer.Address = remote.Addr().String()
	e.servers = append(e.servers, handshake.Serve(remote, key, log, e.acceptor(adoptTCP)))
	endpoints.Add(1)
	if kind == TCP {
		return e, nil
	}
	local, err := listenLocal(incarnation)
	if err == nil {
		e.peer.LocalAddress = local.Addr().String()
		e.servers = append(e.servers, handshake.Serve(local, key, log, e.acceptor(acceptMemory)))
	} else if kind == SHM {
		e.Close()
		return nil, err
	}
	return e, nil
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
	loopback := conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
	s, err := detach(conn)
	if err != nil {
		return nil, err
	}
	if loopback {
		unpace(s)
	}
	return newTCPLink(s), nil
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
		if err == nil {
			mesh.deliver(int(request.Rank), arrival{version: request.Version, link: l})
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
	try := func(network, address string, adopt func(net.Conn) (Link, error)) (Link, error) {
		conn, err := handshake.Dial(ctx, network, address, e.key, intro)
		if err != nil {
			return nil, err
		}
		l, err := adopt(conn)
		if err != nil {
			_ = conn.Close()
		}
		return l, err
	}
	if e.kind != TCP && peer.LocalAddress != "" && peer.Host == e.peer.Host {
		l, err := try("unix", peer.LocalAddress, func(conn net.Conn) (Link, error) {
			return offerMemory(conn, bulkSize(members))
		})
		if err == nil || e.kind == SHM {
			return l, err
		}
	} else if e.kind == SHM {
		return nil, errors.New("shm links were asked for, and the two tasks share no memory")
	}
	return try("tcp", peer.Address, adoptTCP)
}
