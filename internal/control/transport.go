// Package control carries the messages between a task and its driver: protobuf
// over ConnectRPC and HTTP/2, on connections that have passed the handshake.
package control

import (
	"context"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/handshake"
	"github.com/copse/copse/internal/wire"
	"github.com/copse/copse/internal/wire/wireconnect"
)

// The pings end a stream whose other end has vanished without closing it.
var http2 = http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 15 * time.Second}

func onlyHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

// Open connects to a driver. What leaves the host is encrypted.
func Open(ctx context.Context, address string, key handshake.Key) (net.Conn, error) {
	return handshake.Dial(ctx, "tcp", address, key, handshake.BetweenHosts, nil)
}

// A Conn is a way to call a driver. It dials when it needs to.
type Conn struct {
	wireconnect.ControlServiceClient
	stop context.CancelFunc
}

// NewConn returns a Conn that gets its connections from dial.
func NewConn(dial func(context.Context) (net.Conn, error)) *Conn {
	// net/http lets a dial outlive its request, and leaves a connection open
	// that it has not yet seen to be idle, so both are tied to this context.
	open, stop := context.WithCancel(context.Background())
	transport := &http.Transport{
		Protocols: onlyHTTP2(),
		HTTP2:     &http2,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := dial(open)
			if err == nil {
				context.AfterFunc(open, func() { _ = conn.Close() })
			}
			return conn, err
		},
	}
	client := wireconnect.NewControlServiceClient(&http.Client{Transport: transport}, "http://driver",
		connect.WithReadMaxBytes(wire.MaxMessage), connect.WithAcceptCompression("gzip", nil, nil))
	return &Conn{client, stop}
}

// Close ends all calls.
func (c *Conn) Close() { c.stop() }

// A Server serves a driver's side of the control service.
type Server struct {
	gate   *handshake.Server
	http   *http.Server
	served chan struct{}
	// conns counts open connections, and calls holds a read lock for each call.
	conns sync.WaitGroup
	calls sync.RWMutex
}

// Serve starts a Server, which owns the listener from then on.
func Serve(listener net.Listener, key handshake.Key, logger zerolog.Logger, service wireconnect.ControlServiceHandler) *Server {
	s := &Server{served: make(chan struct{})}
	_, handler := wireconnect.NewControlServiceHandler(service, connect.WithReadMaxBytes(wire.MaxMessage))
	s.http = &http.Server{
		Protocols: onlyHTTP2(),
		HTTP2:     &http2,
		ErrorLog:  log.New(debugWriter{logger}, "", 0),
		ConnState: s.count,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.calls.TryRLock() {
				defer s.calls.RUnlock()
				handler.ServeHTTP(w, r)
			}
		}),
	}
	admitted := &admittedListener{addr: listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	s.gate = handshake.Serve(listener, key, logger, admitted.admit)
	go func() {
		defer close(s.served)
		_ = s.http.Serve(admitted) // it fails only when closed
	}()
	return s
}

func (s *Server) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.conns.Add(1)
	case http.StateClosed:
		s.conns.Done()
	}
}

// Close drops every connection, and waits for the calls to return.
func (s *Server) Close() {
	s.gate.Close()
	_ = s.http.Close()
	<-s.served
	s.conns.Wait()
	s.calls.Lock() // for good: a call that starts late must not run
}

type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Msg(string(line))
	return len(line), nil
}

// An admittedListener yields the connections that have passed the handshake.
type admittedListener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
}

func (l *admittedListener) admit(ctx context.Context, conn net.Conn, _ []byte) error {
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	select {
	case l.conns <- conn:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *admittedListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close is called once, by net/http.
func (l *admittedListener) Close() error {
	close(l.closed)
	return nil
}

func (l *admittedListener) Addr() net.Addr { return l.addr }
