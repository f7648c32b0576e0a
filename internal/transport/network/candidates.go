package network

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// A Candidate is an address of this host that a task could listen at.
type Candidate struct {
	Interface string
	Prefix    netip.Prefix
}

// Candidates are in the system's order of interfaces, and IPv4 first in each.
type Candidates []Candidate

// Local returns those of the interfaces that are up. Link-local addresses are left
// out, since they mean nothing without a zone that differs from host to host.
func Local() (all Candidates) {
	interfaces, _ := net.Interfaces() // without any, the caller's error says so
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		var own Candidates
		for _, a := range addresses {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && i.Flags&net.FlagUp != 0 && !prefix.Addr().IsLinkLocalUnicast() {
				own = append(own, Candidate{i.Name, prefix})
			}
		}
		slices.SortStableFunc(own, func(a, b Candidate) int { return cmp.Compare(a.Prefix.Addr().BitLen(), b.Prefix.Addr().BitLen()) })
		all = append(all, own...)
	}
	return all
}

// Select returns the first address on an interface or within a CIDR.
func (all Candidates) Select(network string) (netip.Addr, error) {
	within, _ := netip.ParsePrefix(network)
	for _, c := range all {
		if c.Interface == network || within.Contains(c.Prefix.Addr()) {
			return c.Prefix.Addr(), nil
		}
	}
	return netip.Addr{}, fmt.Errorf("this host has no address on the network %q; name an interface or a CIDR among these: %v", network, all)
}

// Outward returns the address that other hosts most likely reach: one of those
// that they are known to use, or else the first beyond loopback. On a host that
// has none, it is loopback.
func (all Candidates) Outward(known ...netip.Addr) netip.Addr {
	var first netip.Addr
	for _, c := range all {
		if ip := c.Prefix.Addr(); !ip.IsLoopback() {
			if Among(known, ip) {
				return ip
			}
			first = cmp.Or(first, ip)
		}
	}
	return cmp.Or(first, Loopback.IP)
}

// Ambiguous reports whether Outward would have to guess among interfaces.
func (all Candidates) Ambiguous() bool {
	interfaces := map[string]bool{}
	for _, c := range all {
		if !c.Prefix.Addr().IsLoopback() {
			interfaces[c.Interface] = true
		}
	}
	return len(interfaces) > 1
}

// Among reports whether ip is one of the known addresses.
func Among(known []netip.Addr, ip netip.Addr) bool {
	return slices.ContainsFunc(known, func(k netip.Addr) bool { return k.Unmap() == ip })
}

// CalledAt returns the address at which another host first calls a port, or zero
// if none does in time. It hangs up, so callers must be ready to try again.
func CalledAt(port int, within time.Duration) netip.Addr {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: port})
	if err != nil {
		return netip.Addr{} // whoever listens there next will tell why
	}
	defer listener.Close()
	defer time.AfterFunc(within, func() { _ = listener.Close() }).Stop()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return netip.Addr{}
		}
		_ = conn.Close()
		if !WithinHost(conn) {
			return AddrOf(conn.LocalAddr()).Addr()
		}
	}
}

func (all Candidates) String() string {
	var texts []string
	for _, c := range all {
		texts = append(texts, fmt.Sprintf("%s (%v)", c.Interface, c.Prefix))
	}
	return cmp.Or(strings.Join(texts, ", "), "none")
}
