package admin

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/copse/copse/internal/text/smallfile"
)

// maxPEMFile leaves room for a long chain of certificates.
const maxPEMFile = 1 << 20

// certificate returns the user's, or else one that is signed by its own key. Browsers
// take no Ed25519, so it cannot be the one that the job's tasks use.
func (c Config) certificate(ip netip.Addr) (tls.Certificate, error) {
	switch {
	case c.CertFile != "" && c.KeyFile != "":
		cert, certErr := smallfile.Read(c.CertFile, maxPEMFile)
		key, keyErr := smallfile.Read(c.KeyFile, maxPEMFile)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return tls.Certificate{}, err
		}
		return tls.X509KeyPair(cert, key)
	case c.CertFile+c.KeyFile != "":
		return tls.Certificate{}, errors.New("it needs both a certificate's file and a key's")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Copse driver"}, IPAddresses: []net.IP{ip.AsSlice()},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(signed)
	if err != nil {
		return tls.Certificate{}, err
	}
	pin := sha256.Sum256(leaf.RawSubjectPublicKeyInfo)
	c.Log.Info().Str("sha256", fmt.Sprintf("%x", sha256.Sum256(signed))).Str("pin", "sha256//"+base64.StdEncoding.EncodeToString(pin[:])).
		Msg("the admin listener has signed its own certificate")
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key, Leaf: leaf}, nil
}
