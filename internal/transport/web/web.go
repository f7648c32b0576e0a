// Package web runs an HTTP server that can be closed for good: net/http's Close
// does not wait for connections and handlers to end.
package web

import (
	"log"
	"net"
	"net/http"
	"sync"

	"github.com/rs/zerolog"
)

// A Server is an HTTP server that is serving.
type Server struct {
	http   *http.Server
	served chan struct{}
	// conns counts open connections, and calls holds a read lock for each call.
	conns sync.WaitGroup
	calls sync.RWMutex
}

// Serve starts the server, with TLS if it has a TLSConfig. It owns the server and
// the listener from then on.
func Serve(server *http.Server, listener net.Listener, logger zerolog.Logger) *Server {
	s, handler := &Server{http: server, served: make(chan struct{})}, server.Handler
	server.ErrorLog, server.ConnState = log.New(debugWriter{logger}, "", 0), s.count
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.calls.TryRLock() {
			defer s.calls.RUnlock()
			handler.ServeHTTP(w, r)
		}
	})
	go func() {
		defer close(s.served)
		// Either fails only when closed.
		if server.TLSConfig != nil {
			_ = server.ServeTLS(listener, "", "")
		} else {
			_ = server.Serve(listener)
		}
	}()
	return s
}

func (s *Server) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.conns.Add(1)
	case http.StateClosed, http.StateHijacked:
		s.conns.Done()
	}
}

// Close drops every connection, and waits for the calls to return.
func (s *Server) Close() {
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
