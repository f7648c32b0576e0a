package handshake

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"

	"github.com/copse/copse/internal/transport/network"
)

// A Privacy says when a dialer asks for encryption.
type Privacy uint8

// The choices.
const (
	BetweenHosts Privacy = iota
	Never
	Always
)

func (p Privacy) encrypts(conn net.Conn) bool {
	return p == Always || p == BetweenHosts && !network.WithinHost(conn)
}

// An Encrypted is a connection with TLS 1.3. It is no *tls.Conn, because net/http
// would then expect to have negotiated its protocol there.
type Encrypted struct {
	net.Conn
	// Carrier carries the records. Its owner may put another Conn inside.
	Carrier *Carrier
}

// A Carrier is the connection below TLS.
type Carrier struct{ net.Conn }

// encrypt starts TLS. Both ends have the one Ed25519 key that k yields, and accept
// no other, so there is no authority and nothing expires.
func encrypt(ctx context.Context, conn net.Conn, k Key, side func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	private := ed25519.NewKeyFromSeed(k.sign("tls"))
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, private.Public(), private)
	if err != nil {
		return nil, err
	}
	carrier := &Carrier{conn}
	secured := side(carrier, &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert,
		// This skips only chains and names. TLS still proves that the other end has
		// the private half of the key that is checked below.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if peer := state.PeerCertificates; len(peer) == 0 || !private.Public().(ed25519.PublicKey).Equal(peer[0].PublicKey) {
				return errWrongSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	})
	return Encrypted{secured, carrier}, secured.HandshakeContext(ctx)
}
