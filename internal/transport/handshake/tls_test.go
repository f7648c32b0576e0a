package handshake

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
)

func TestDialerChoosesEncryption(t *testing.T) {
	for privacy, want := range map[Privacy]bool{Always: true, Never: false, BetweenHosts: false} {
		accepted := make(chan net.Conn, 1)
		s := serve(t, listen(t), func(_ context.Context, conn net.Conn, _ []byte) error {
			accepted <- conn
			return nil
		})
		dialed, err := Dial(t.Context(), "tcp", s.Addr().String(), key, privacy, nil)
		must(t, err)
		for _, conn := range []net.Conn{dialed, <-accepted} {
			e, got := conn.(Encrypted)
			if got != want || got && e.Conn.(*tls.Conn).ConnectionState().Version != tls.VersionTLS13 {
				t.Errorf("privacy %d: got a %T", privacy, conn)
			}
			_ = conn.Close()
		}
	}
}

func TestRequestForEncryptionIsProved(t *testing.T) {
	a, b := net.Pipe()
	var dialer sync.WaitGroup
	dialer.Go(func() { _ = offer(script{a, downgrader{a}}, key, request{encrypted: true}) })
	if _, err := answer(b, key); !errors.Is(err, errWrongSecret) {
		t.Errorf("got %v", err)
	}
	dialer.Wait()
}

// A downgrader takes the request for encryption out of a dialer's greeting.
type downgrader struct{ net.Conn }

func (d downgrader) Write(message []byte) (int, error) {
	message = bytes.Clone(message)
	message[greetingSize-1] = 0
	return d.Conn.Write(message)
}

func TestTLSAcceptsOnlyTheJobsKey(t *testing.T) {
	s := serve(t, listen(t), func(ctx context.Context, conn net.Conn, _ []byte) error {
		_, err := encrypt(ctx, conn, otherKey, tls.Server)
		return err
	})
	conn, err := Dial(t.Context(), "tcp", s.Addr().String(), key, Never, nil)
	must(t, err)
	defer conn.Close()
	if _, err := encrypt(t.Context(), conn, key, tls.Client); !errors.Is(err, errWrongSecret) {
		t.Errorf("got %v", err)
	}
}

func TestASecretsLastNewlineDoesNotCount(t *testing.T) {
	bare, err := DeriveKeys("0123456789abcdef", "job")
	if fromFile, _ := DeriveKeys("0123456789abcdef\r\n", "job"); err != nil || bare != fromFile {
		t.Errorf("the keys differ: %v", err)
	}
}

func TestWeakSecretsAreRefused(t *testing.T) {
	for _, secret := range []string{"", "hunter2", "passwordpassword", strings.Repeat("ab", 40)} {
		if _, err := DeriveKeys(secret, "job"); err == nil || secret != "" && strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v", secret, err)
		}
	}
}
