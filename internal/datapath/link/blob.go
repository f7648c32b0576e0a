package link

import (
	"context"
	"io"
	"net"

	"github.com/copse/copse/internal/transport/handshake"
)

// blobVersion is the version in a request for a seat's blob. A group's start at 1.
const blobVersion = 0

// Offer makes blob, which must not change, the answer to a Fetch from this seat. That is
// how a member gets a version from another, before it knows whom else to link to.
func (m *Mesh) Offer(blob []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.offered = blob
}

// Fetch gets up to limit bytes of what a seat offers, in the background. It then calls done,
// with nil if it has failed. The caller must check that the blob is whole. Close waits for done.
func (m *Mesh) Fetch(source Seat, limit int64, done func(blob []byte)) (cancel func()) {
	ctx, cancel := context.WithCancel(context.Background())
	m.fetchers.Go(func() {
		defer cancel()
		blob, err := m.endpoint.fetch(ctx, source, limit)
		if err != nil {
			blob = nil
		}
		done(blob)
	})
	return cancel
}

func (e *Endpoint) fetch(ctx context.Context, source Seat, limit int64) ([]byte, error) {
	intro, err := request{Seat: source.Number, Version: blobVersion}.encode()
	if err != nil {
		return nil, err
	}
	conn, err := handshake.Dial(ctx, "tcp", source.TCP, e.config.Key, e.privacy(source.Address), intro)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	return io.ReadAll(io.LimitReader(conn, limit))
}

// serveBlob is bounded by the handshake's deadline.
func (m *Mesh) serveBlob(conn net.Conn) error {
	m.mu.Lock()
	blob := m.offered
	m.mu.Unlock()
	if _, err := conn.Write(blob); err != nil {
		return err
	}
	return conn.Close()
}
