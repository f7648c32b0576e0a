// Package handshake opens every connection in a job: both ends show that they
// speak the same protocol and know the job's secret, which never travels.
//
//	acceptor: greeting
//	dialer:   greeting, length of intro (1 byte), intro, proof
//	acceptor: 1, proof; or 0
//
// A greeting is "copse\x00", the protocol version (2 bytes, big-endian), a 23-byte
// nonce, and a byte that is 1 if the dialer asks for TLS to follow. A proof is an
// HMAC-SHA256 of both greetings and the intro, so nobody can take that request
// out. The dialer proves itself first, so a stranger learns nothing by connecting.
package handshake

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"time"
)

// ProtocolVersion covers the handshake, the control messages, the frames and
// the plans. Both ends must have the same.
const ProtocolVersion = 2

const (
	magic        = "copse\x00"
	greetingSize = 32
	// timeout bounds a connect, and how long an acceptor waits for a proof.
	timeout = 10 * time.Second
)

// keepAlive ends a quiet connection after 10 s without the other host. Its kernel
// answers for a process however slow.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 4 * time.Second, Interval: time.Second, Count: 6}

// ErrRefused marks the failures that trying again cannot mend.
var ErrRefused = errors.New("handshake refused")

var errWrongSecret = fmt.Errorf("%w: the two ends differ in job name or secret", ErrRefused)

// Dial connects to a Server. The intro tells it what the connection is for.
// Only ctx limits the wait for an answer: a slow peer is not a broken one.
func Dial(ctx context.Context, network, address string, key Key, privacy Privacy, intro []byte) (net.Conn, error) {
	raw, err := (&net.Dialer{Timeout: timeout, KeepAliveConfig: keepAlive}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	// Keep-alives pause while data is on its way. The limit must not outlast the
	// handshake, since it also strikes a peer that only does not read.
	limitUnacked(raw, timeout)
	defer limitUnacked(raw, 0)
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn, r := raw, request{intro, privacy.encrypts(raw)}
	if err = offer(raw, key, r); err == nil && r.encrypted {
		conn, err = encrypt(ctx, raw, key, tls.Client)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

// A request is what a dialer asks for.
type request struct {
	intro     []byte
	encrypted bool
}

// offer is the dialer's side.
func offer(conn io.ReadWriter, key Key, r request) error {
	intro := r.intro
	if len(intro) > math.MaxUint8 {
		return fmt.Errorf("an intro of %d bytes is too long", len(intro))
	}
	theirs, err := readGreeting(conn)
	if err != nil {
		return err
	}
	ours := newGreeting()
	if r.encrypted {
		ours[greetingSize-1] = 1
	}
	proof := key.sign("dialer", theirs, ours, intro)
	if _, err := conn.Write(slices.Concat(ours, []byte{byte(len(intro))}, intro, proof)); err != nil {
		return err
	}
	verdict, err := read(conn, 1)
	if err != nil {
		return err
	}
	if verdict[0] != 1 {
		return errWrongSecret
	}
	return checkProof(conn, key.sign("acceptor", theirs, ours, intro))
}

// answer is the acceptor's side.
func answer(conn io.ReadWriter, key Key) (request, error) {
	ours := newGreeting()
	if _, err := conn.Write(ours); err != nil {
		return request{}, err
	}
	theirs, err := readGreeting(conn)
	if err != nil {
		return request{}, err
	}
	length, err := read(conn, 1)
	if err != nil {
		return request{}, err
	}
	intro, err := read(conn, int(length[0]))
	if err != nil {
		return request{}, err
	}
	if err := checkProof(conn, key.sign("dialer", ours, theirs, intro)); err != nil {
		if errors.Is(err, errWrongSecret) {
			_, _ = conn.Write([]byte{0}) // a courtesy; the refusal stands without it
		}
		return request{}, err
	}
	_, err = conn.Write(append([]byte{1}, key.sign("acceptor", ours, theirs, intro)...))
	return request{intro, theirs[greetingSize-1] == 1}, err
}

func newGreeting() []byte {
	greeting := make([]byte, greetingSize)
	copy(greeting, magic)
	binary.BigEndian.PutUint16(greeting[len(magic):], ProtocolVersion)
	_, _ = rand.Read(greeting[len(magic)+2 : greetingSize-1]) // it cannot fail
	return greeting
}

func readGreeting(r io.Reader) ([]byte, error) {
	// The head comes alone, so that a stranger's short line is refused at once.
	head, err := read(r, len(magic)+2)
	if err != nil {
		return nil, err
	}
	if string(head[:len(magic)]) != magic {
		return nil, fmt.Errorf("%w: the other end is not Copse", ErrRefused)
	}
	if v := binary.BigEndian.Uint16(head[len(magic):]); v != ProtocolVersion {
		return nil, fmt.Errorf("%w: the other end speaks protocol %d and this one %d; build both with the same version of Copse",
			ErrRefused, v, ProtocolVersion)
	}
	nonce, err := read(r, greetingSize-len(head))
	return append(head, nonce...), err
}

func checkProof(r io.Reader, want []byte) error {
	got, err := read(r, sha256.Size)
	if err == nil && !hmac.Equal(got, want) {
		return errWrongSecret
	}
	return err
}

func read(r io.Reader, n int) ([]byte, error) {
	buf := make([]byte, n)
	_, err := io.ReadFull(r, buf)
	return buf, err
}
