package handshake

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

func TestStrangersAreDropped(t *testing.T) {
	var handled atomic.Int32
	s := serve(t, listen(t), func(ctx context.Context, conn net.Conn, intro []byte) error {
		handled.Add(1)
		return echoIntro(ctx, conn, intro)
	})
	for name, words := range map[string][]byte{
		"nothing":       nil,
		"an HTTP line":  []byte("GET / HTTP/1.1\r\n\r\n"),
		"a huge length": append(newGreeting(), noise...),
		"wrong version": futureGreeting(),
		"wrong secret":  slices.Concat(newGreeting(), []byte{0}, otherKey[:]),
	} {
		conn, err := net.Dial("tcp", s.Addr().String())
		must(t, err)
		if _, err = conn.Write(words); words == nil {
			err = conn.(*net.TCPConn).CloseWrite()
		}
		must(t, err)
		heard, _ := io.ReadAll(conn) // a drop may come as a reset
		conn.Close()
		if len(heard) > greetingSize+1 {
			t.Errorf("%s: the stranger heard a proof", name)
		}
		if wantAdmitted(t, s, []byte(name)); handled.Swap(0) != 1 {
			t.Errorf("%s: the stranger reached the handler", name)
		}
	}
}

// A pipeListener has no sockets, so a Server on it can run on a fake clock.
type pipeListener struct {
	net.Listener
	backlog chan net.Conn // nil stands for a failed accept
	closed  chan struct{}
	close   func()
}

func newPipeListener() *pipeListener {
	l := &pipeListener{backlog: make(chan net.Conn, 4*maxPending), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.backlog:
		if conn == nil {
			return nil, errors.New("too many open files")
		}
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.close()
	return nil
}

func (l *pipeListener) dial() net.Conn {
	ours, theirs := net.Pipe()
	l.backlog <- theirs
	return ours
}

func TestSilenceIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPipeListener()
		serve(t, l, echoIntro)
		silent, began := l.dial(), time.Now()
		must(t, offer(l.dial(), key, request{}))
		if time.Since(began) != 0 {
			t.Error("one silent connection held up another")
		}
		_, _ = io.ReadAll(silent)
		if waited := time.Since(began); waited != timeout {
			t.Errorf("dropped after %v; want %v", waited, timeout)
		}
	})
}

func TestSilentCrowdIsBoundedAndKeepsNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPipeListener()
		serve(t, l, echoIntro)
		var served atomic.Int32
		for range 2 * maxPending {
			conn := l.dial()
			go func() {
				if _, err := readGreeting(conn); err == nil {
					served.Add(1)
					_, _ = io.ReadAll(conn)
					served.Add(-1)
				}
			}()
		}
		wantBounded := func() {
			if synctest.Wait(); served.Load() > maxPending {
				t.Errorf("%d handshakes are under way", served.Load())
			}
		}
		wantBounded()
		began := time.Now()
		must(t, offer(l.dial(), key, request{}))
		if waited := time.Since(began); waited > 2*pendingGrace {
			t.Errorf("a good dialer waited %v", waited)
		}
		wantBounded()
	})
}

func TestServerOutlastsAFailedAccept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPipeListener()
		serve(t, l, echoIntro)
		l.backlog <- nil
		must(t, offer(l.dial(), key, request{}))
	})
}

func TestCloseEndsHandshakesAndSparesAdmittedConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPipeListener()
		kept := make(chan net.Conn, 1)
		s := serve(t, l, func(_ context.Context, conn net.Conn, intro []byte) error {
			if len(intro) == 0 {
				return errors.New("no intro")
			}
			kept <- conn
			return nil
		})
		began := time.Now()
		admitted, unwanted, silent := l.dial(), l.dial(), l.dial()
		must(t, offer(admitted, key, request{intro: []byte("intro")}))
		must(t, offer(unwanted, key, request{}))
		_, _ = io.ReadAll(unwanted)
		synctest.Wait()
		s.Close()
		_, _ = io.ReadAll(silent)
		if waited := time.Since(began); waited != 0 {
			t.Errorf("it took a timer of %v to drop a connection", waited)
		}
		go func() { _, _ = (<-kept).Write([]byte{1}) }()
		_, err := read(admitted, 1)
		must(t, err)
	})
}

func TestRefusalsDoNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		l := newPipeListener()
		s := Serve(l, key, zerolog.New(zerolog.SyncWriter(&log)), echoIntro)
		for range 100 {
			_ = offer(l.dial(), otherKey, request{})
		}
		s.Close()
		if lines := bytes.Count(log.Bytes(), []byte("secret")); lines == 0 || lines > 10 {
			t.Errorf("100 refusals made %d lines", lines)
		}
	})
}
