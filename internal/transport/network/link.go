package network

import "fmt"

// A LinkKind says which links a task uses.
type LinkKind string

// The kinds of link.
const (
	Auto LinkKind = "auto" // shared memory where it works, otherwise TCP
	SHM  LinkKind = "shm"
	TCP  LinkKind = "tcp"
	TLS  LinkKind = "tls" // TCP that is encrypted within a host too
)

// ParseLinkKind checks a user's choice. The empty string is Auto.
func ParseLinkKind(s string) (LinkKind, error) {
	switch k := LinkKind(s); k {
	case "":
		return Auto, nil
	case Auto, SHM, TCP, TLS:
		return k, nil
	}
	return "", fmt.Errorf("unknown link %q: choose auto, shm, tcp or tls", s)
}
