package handshake

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
)

// MinSecret is the length in bytes of the shortest secret that is accepted.
const MinSecret = 16

// A Key proves membership of one job, for one purpose.
type Key [sha256.Size]byte

// Keys are the keys that a job's secret yields. They differ, so that a proof
// given to one kind of listener is worthless at another.
type Keys struct{ Control, Link, Gossip Key }

// DeriveKeys returns the keys of the named job.
func DeriveKeys(secret, job string) (Keys, error) {
	if len(secret) < MinSecret {
		return Keys{}, fmt.Errorf("the job's secret has %d bytes, and needs at least %d", len(secret), MinSecret)
	}
	master := Key(sha256.Sum256([]byte(secret)))
	return Keys{
		Control: Key(master.sign("control", []byte(job))),
		Link:    Key(master.sign("link", []byte(job))),
		Gossip:  Key(master.sign("gossip", []byte(job))),
	}, nil
}

func (k Key) sign(label string, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, k[:])
	mac.Write(append([]byte(label), 0))
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}
