// Package control carries the messages between a task and its driver: protobuf
// over ConnectRPC and HTTP/2, on connections that have passed the handshake.
package control

import (
	"context"
	"iter"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"github.com/rs/zerolog"

	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/protocol/wire/wireconnect"
	"github.com/copse/copse/internal/transport/handshake"
	"github.com/copse/copse/internal/transport/web"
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
	wireconnect.AdminServiceClient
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
	const url = "http://driver"
	client := &http.Client{Transport: transport}
	options := connect.WithClientOptions(connect.WithReadMaxBytes(wire.MaxMessage), connect.WithAcceptCompression("gzip", nil, nil))
	return &Conn{wireconnect.NewControlServiceClient(client, url, options), wireconnect.NewAdminServiceClient(client, url, options), stop}
}

// To returns a Conn to the driver at an address.
func To(address string, key handshake.Key) *Conn {
	return NewConn(func(ctx context.Context) (net.Conn, error) { return Open(ctx, address, key) })
}

// History returns a way to query the driver's history.
func (c *Conn) History(ctx context.Context) record.Reader {
	return func(q *wire.HistoryQuery) iter.Seq2[*wire.HistoryPage, error] { return Receive(ctx, c.ReadHistory, q) }
}

// Receive makes a call, and yields the messages of its answer.
func Receive[Q, A any](ctx context.Context, call func(context.Context, *connect.Request[Q]) (*connect.ServerStreamForClient[A], error), request *Q) iter.Seq2[*A, error] {
	return func(yield func(*A, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := call(ctx, connect.NewRequest(request))
		if err == nil {
			defer stream.Close()
			defer cancel() // or Close would read the rest
			for stream.Receive() {
				if !yield(stream.Msg(), nil) {
					return
				}
			}
			err = stream.Err()
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// Close ends all calls.
func (c *Conn) Close() { c.stop() }

// A Server serves a driver's own port.
type Server struct {
	handshakes *handshake.Server
	http       *web.Server
}

// Serve starts a Server, which owns the listener from then on.
func Serve(listener net.Listener, key handshake.Key, logger zerolog.Logger, service wireconnect.ControlServiceHandler, admin wireconnect.AdminServiceHandler) *Server {
	mux, limit := http.NewServeMux(), connect.WithReadMaxBytes(wire.MaxMessage)
	mux.Handle(wireconnect.NewControlServiceHandler(service, limit))
	mux.Handle(wireconnect.NewAdminServiceHandler(admin, limit))
	admitted := &admittedListener{addr: listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	return &Server{
		handshakes: handshake.Serve(listener, key, logger, admitted.admit),
		http:       web.Serve(&http.Server{Protocols: onlyHTTP2(), HTTP2: &http2, Handler: mux}, admitted, logger),
	}
}

// Close drops every connection, and waits for the calls to return.
func (s *Server) Close() {
	s.handshakes.Close()
	s.http.Close()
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
