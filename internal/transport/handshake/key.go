package handshake

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// A secret needs this many bytes, and this many different ones. That turns away
// words and patterns; only a random secret is safe from guessing.
const (
	minSecret  = 16
	minVariety = 8
)

// A Key proves membership of one job, for one purpose.
type Key [sha256.Size]byte

// Keys are the keys that a job's secret yields. They differ, so that a proof
// given to one kind of listener is worthless at another.
type Keys struct {
	Control, Link, Gossip Key
	// Read and Admin are what the admin listener's tokens are made from.
	Read, Admin Key
}

// DeriveKeys returns the keys of the named job.
func DeriveKeys(secret, job string) (Keys, error) {
	secret = strings.TrimSpace(secret) // a file's last newline may or may not have come along
	letters := []byte(secret)
	slices.Sort(letters)
	if variety := len(slices.Compact(letters)); len(secret) < minSecret || variety < minVariety {
		return Keys{}, fmt.Errorf("the job's secret is weak: it has %d bytes, %d of them different, and needs at least %d and %d; make one with copse secret",
			len(secret), variety, minSecret, minVariety)
	}
	master := Key(sha256.Sum256([]byte(secret)))
	return Keys{
		Control: Key(master.sign("control", []byte(job))),
		Link:    Key(master.sign("link", []byte(job))),
		Gossip:  Key(master.sign("gossip", []byte(job))),
		Read:    Key(master.sign("read", []byte(job))),
		Admin:   Key(master.sign("admin", []byte(job))),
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
