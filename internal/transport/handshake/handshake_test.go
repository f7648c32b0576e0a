package handshake

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key, otherKey = Key{1}, Key{2}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// echoIntro is a Handler that sends the intro back.
func echoIntro(_ context.Context, conn net.Conn, intro []byte) error {
	defer conn.Close()
	_, err := conn.Write(intro)
	return err
}

func serve(t *testing.T, listener net.Listener, handle Handler) *Server {
	s := Serve(listener, key, zerolog.Nop(), handle)
	t.Cleanup(s.Close)
	return s
}

func wantAdmitted(t *testing.T, s *Server, intro []byte) {
	t.Helper()
	conn, err := Dial(t.Context(), "tcp", s.Addr().String(), key, Never, intro)
	must(t, err)
	defer conn.Close()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, intro) {
		t.Fatalf("the handler got %q (%v); want %q", got, err, intro)
	}
}

// A script is a peer that says its piece, whatever it hears.
type script struct {
	io.Reader
	io.Writer
}

func says(parts ...[]byte) script {
	return script{bytes.NewReader(slices.Concat(parts...)), io.Discard}
}

func futureGreeting() []byte {
	greeting := newGreeting()
	greeting[len(magic)+1] = 99
	return greeting
}

// record returns what each side says in a good handshake.
func record(t testing.TB) (dialer, acceptor []byte) {
	a, b := net.Pipe()
	var fromDialer, fromAcceptor bytes.Buffer
	done := make(chan error)
	go func() { done <- offer(script{io.TeeReader(a, &fromAcceptor), a}, key, request{intro: []byte("intro")}) }()
	_, err := answer(script{io.TeeReader(b, &fromDialer), b}, key)
	must(t, errors.Join(err, <-done))
	return fromDialer.Bytes(), fromAcceptor.Bytes()
}

func TestRightSecret(t *testing.T) {
	s := serve(t, listen(t), echoIntro)
	for _, size := range []int{0, 1, 255} {
		wantAdmitted(t, s, bytes.Repeat([]byte{'x'}, size))
	}
	if _, err := Dial(t.Context(), "tcp", s.Addr().String(), key, Never, make([]byte, 256)); err == nil || errors.Is(err, errWrongSecret) {
		t.Errorf("an intro too long for its length byte: %v", err)
	}
}

func TestWrongSecret(t *testing.T) {
	s := serve(t, listen(t), echoIntro)
	if _, err := Dial(t.Context(), "tcp", s.Addr().String(), otherKey, Never, nil); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestWrongProtocolVersion(t *testing.T) {
	_, acceptorErr := answer(says(futureGreeting()), key)
	for _, err := range []error{acceptorErr, offer(says(futureGreeting()), key, request{})} {
		if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "protocol 99") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRecordingProvesNothing(t *testing.T) {
	dialer, acceptor := record(t)
	if _, err := answer(says(dialer), key); !errors.Is(err, ErrRefused) {
		t.Errorf("a recorded dialer: %v", err)
	}
	if err := offer(says(acceptor), key, request{intro: []byte("intro")}); !errors.Is(err, ErrRefused) {
		t.Errorf("a recorded acceptor: %v", err)
	}
}

func TestDialersOwnProofDoesNotSatisfyIt(t *testing.T) {
	a, b := net.Pipe()
	go func() {
		defer b.Close()
		_, _ = b.Write(newGreeting())
		heard, _ := read(b, greetingSize+1+len(key))
		_, _ = b.Write(append([]byte{1}, heard[greetingSize+1:]...))
	}()
	if err := offer(a, key, request{}); !errors.Is(err, ErrRefused) {
		t.Errorf("got %v", err)
	}
}

func TestProofCoversTheIntro(t *testing.T) {
	for intro, want := range map[string]error{"signed": nil, "forged": errWrongSecret} {
		a, b := net.Pipe()
		go func() {
			theirs, _ := readGreeting(b)
			ours := newGreeting()
			_, _ = b.Write(slices.Concat(ours, []byte{6}, []byte(intro), key.sign("dialer", theirs, ours, []byte("signed"))))
			_, _ = io.Copy(io.Discard, b)
		}()
		if _, err := answer(a, key); !errors.Is(err, want) {
			t.Errorf("%s: got %v; want %v", intro, err, want)
		}
		a.Close()
	}
}

func TestContextEndsADial(t *testing.T) {
	listener := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() {
		_, err := Dial(ctx, "tcp", listener.Addr().String(), key, Never, nil)
		done <- err
	}()
	conn, err := listener.Accept()
	must(t, err)
	defer conn.Close()
	_, err = conn.Write(newGreeting())
	must(t, err)
	_, err = readGreeting(conn)
	must(t, err)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestDeriveKeys(t *testing.T) {
	secret := "0123456789abcdef"
	if _, err := DeriveKeys(secret[1:], "job"); err == nil {
		t.Error("a short secret was accepted")
	}
	seen := map[Key]bool{}
	for _, c := range [][2]string{{secret, "job"}, {secret, "job"}, {secret, "other"}, {secret + "j", "ob"}} {
		keys, err := DeriveKeys(c[0], c[1])
		must(t, err)
		seen[keys.Control], seen[keys.Link], seen[keys.Gossip] = true, true, true
	}
	if len(seen) != 9 {
		t.Errorf("three jobs have %d keys; want three each", len(seen))
	}
}

// fuzzSide feeds one side bytes that do not depend on its nonce, and so can
// never be a proof.
func fuzzSide(f *testing.F, side func(io.ReadWriter) error) {
	dialer, acceptor := record(f)
	for _, seed := range [][]byte{nil, dialer, acceptor, futureGreeting(), []byte("GET / HTTP/1.1\r\n"), append(newGreeting(), noise...)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bytes.NewReader(data)
		if side(script{in, io.Discard}) == nil {
			t.Error("it was accepted")
		}
		if used := len(data) - in.Len(); used > greetingSize+1+255+len(key) {
			t.Errorf("%d bytes were read from a stranger", used)
		}
	})
}

// noise is the largest length, and more than that many bytes after it.
var noise = bytes.Repeat([]byte{0xff}, 1000)

func FuzzAcceptor(f *testing.F) {
	fuzzSide(f, func(conn io.ReadWriter) error {
		_, err := answer(conn, key)
		return err
	})
}

func FuzzDialer(f *testing.F) {
	fuzzSide(f, func(conn io.ReadWriter) error { return offer(conn, key, request{intro: []byte("intro")}) })
}
