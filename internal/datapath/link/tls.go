package link

import (
	"errors"
	"io"
	"net"
	"os"

	"github.com/copse/copse/internal/transport/handshake"
)

// maxEncrypted bounds the records that wait for the socket, and keeps them in cache.
const maxEncrypted = 256 << 10

// A tlsStream runs crypto/tls on a socket that must not block. A read of that
// package survives a timeout, which stands for "nothing yet". A write does not, so
// its records go to a buffer.
type tlsStream struct {
	plain   net.Conn
	records records
	// encrypted is how many of the caller's bytes the waiting records hold.
	encrypted int
}

// records is the connection below TLS.
type records struct {
	net.Conn // closed; only its addresses are left
	socket   socket
	out      []byte
	written  int
	drained  bool // TLS has asked for more than there is
}

func newTLSStream(conn handshake.Encrypted, s socket) *tlsStream {
	t := &tlsStream{plain: conn.Conn, records: records{Conn: conn.Carrier.Conn, socket: s}}
	conn.Carrier.Conn = &t.records
	return t
}

func (r *records) Read(p []byte) (int, error) {
	n, err := r.socket.read(p)
	r.drained = n == 0
	if r.drained && err == nil {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

func (r *records) Write(p []byte) (int, error) {
	r.out = append(r.out, p...)
	return len(p), nil
}

func (t *tlsStream) read(p []byte) (int, error) {
	t.records.drained = false
	n, err := t.plain.Read(p)
	switch {
	case n > 0 || errors.Is(err, os.ErrDeadlineExceeded):
		return n, nil
	case errors.Is(err, io.EOF):
		return 0, errClosed
	}
	return 0, err
}

func (t *tlsStream) buffers() bool { return !t.records.drained }

// write counts bytes as written only once their records are, since nobody would
// send the rest after the caller's call has returned.
func (t *tlsStream) write(head, rest []byte, corked bool) (total int, err error) {
	r := &t.records
	for len(head)+len(rest) > 0 {
		if t.encrypted == 0 {
			for _, piece := range [...][]byte{head, rest[:min(len(rest), maxEncrypted)]} {
				if _, err := t.plain.Write(piece); err != nil {
					return total, err
				}
				t.encrypted += len(piece)
			}
		}
		n, err := r.socket.write(r.out[r.written:], nil, corked)
		r.written += n
		if r.written < len(r.out) {
			return total, err
		}
		total, head, rest = total+t.encrypted, nil, rest[t.encrypted-len(head):]
		t.encrypted, r.out, r.written = 0, r.out[:0], 0
	}
	return total, nil
}
