package handshake

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	// maxPending bounds the handshakes under way. When it is reached, the
	// oldest has pendingGrace to end before it is dropped, so that silent
	// connections cannot keep a task out.
	maxPending   = 512
	pendingGrace = time.Second
	// acceptPause follows a failed accept, as when descriptors have run out.
	acceptPause = 50 * time.Millisecond
)

// A Handler takes over a connection that passed the handshake. The connection
// still has the handshake's deadline, and is closed if the handler fails.
type Handler func(ctx context.Context, conn net.Conn, intro []byte) error

// A Server accepts connections, and drops all that do not pass the handshake.
type Server struct {
	listener net.Listener
	key      Key
	handle   Handler
	log      zerolog.Logger
	stop     context.CancelFunc
	running  sync.WaitGroup
	slots    chan struct{}

	mu      sync.Mutex
	pending list.List // of pendingConn, oldest first
}

type pendingConn struct {
	conn  net.Conn
	since time.Time
}

// Serve starts a Server, which owns the listener from then on.
func Serve(listener net.Listener, key Key, log zerolog.Logger, handle Handler) *Server {
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{listener: listener, key: key, handle: handle, stop: stop, slots: make(chan struct{}, maxPending)}
	s.log = log.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Minute})
	s.running.Go(func() { s.accept(ctx) })
	return s
}

// Addr returns the listener's address.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Close stops accepting, and waits for the handshakes under way.
func (s *Server) Close() {
	s.stop()
	_ = s.listener.Close()
	s.running.Wait()
}

func (s *Server) accept(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.log.Warn().Err(err).Msg("cannot accept a connection")
			time.Sleep(acceptPause)
			continue
		}
		s.takeSlot()
		_ = conn.SetDeadline(time.Now().Add(timeout))
		s.mu.Lock()
		place := s.pending.PushBack(pendingConn{conn, time.Now()})
		s.mu.Unlock()
		s.running.Go(func() {
			s.serve(ctx, conn, place)
			<-s.slots
		})
	}
}

func (s *Server) takeSlot() {
	select {
	case s.slots <- struct{}{}:
		return
	default:
	}
	s.mu.Lock()
	if front := s.pending.Front(); front != nil {
		oldest := front.Value.(pendingConn)
		_ = oldest.conn.SetDeadline(oldest.since.Add(pendingGrace))
	}
	s.mu.Unlock()
	s.slots <- struct{}{}
}

func (s *Server) serve(ctx context.Context, conn net.Conn, place *list.Element) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	r, err := answer(conn, s.key)
	s.mu.Lock()
	s.pending.Remove(place)
	s.mu.Unlock()
	if tcp, ok := conn.(*net.TCPConn); ok && err == nil {
		_ = tcp.SetKeepAliveConfig(keepAlive) // some systems have only part of it
	}
	admitted := conn
	if err == nil && r.encrypted {
		admitted, err = encrypt(ctx, conn, s.key, tls.Server)
	}
	if err == nil {
		err = s.handle(ctx, admitted, r.intro)
	}
	if err == nil {
		return
	}
	if errors.Is(err, ErrRefused) {
		s.log.Warn().Err(err).Stringer("from", conn.RemoteAddr()).Msg("dropped a connection")
	}
	_ = conn.Close()
}
