package network

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

var host = Candidates{
	{"lo", netip.MustParsePrefix("127.0.0.1/8")},
	{"eth0", netip.MustParsePrefix("192.0.2.7/24")},
	{"eth0", netip.MustParsePrefix("2001:db8::7/64")},
	{"ib0", netip.MustParsePrefix("198.51.100.7/24")},
}

func TestSelect(t *testing.T) {
	for network, want := range map[string]string{
		"eth0": "192.0.2.7", "ib0": "198.51.100.7", "lo": "127.0.0.1",
		"198.51.0.0/16": "198.51.100.7", "198.51.100.1/24": "198.51.100.7", "2001:db8::/32": "2001:db8::7",
	} {
		if got, err := host.Select(network); got.String() != want {
			t.Errorf("%s: got %v, %v; want %s", network, got, err, want)
		}
	}
	for _, network := range []string{"eth1", "203.0.113.0/24", "192.0.2.7/99"} {
		if _, err := host.Select(network); !strings.Contains(fmt.Sprint(err), "eth0 (2001:db8::7/64), ib0 (198.51.100.7/24)") {
			t.Errorf("%s: the error does not list the candidates: %v", network, err)
		}
	}
}

func TestOutward(t *testing.T) {
	for known, want := range map[string]string{
		"127.0.1.1": "192.0.2.7", "127.0.0.1": "192.0.2.7", "203.0.113.1": "192.0.2.7", "::ffff:198.51.100.7": "198.51.100.7",
	} {
		if got := host.Outward(netip.MustParseAddr(known)); got.String() != want {
			t.Errorf("known as %s: got %v, want %s", known, got, want)
		}
	}
	if got := host[:1].Outward(); got != Loopback.IP {
		t.Errorf("with only loopback: got %v", got)
	}
}

func TestAmbiguous(t *testing.T) {
	if !host.Ambiguous() {
		t.Error("two interfaces are not ambiguous")
	}
	if host[:3].Ambiguous() {
		t.Error("one interface with two addresses is ambiguous")
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, s := range []Settings{
		{Ports: "4000"},
		{Ports: "5-4"},
		{Ports: "0-9"},
		{Ports: "1-65536"},
		{Ports: "a-b"},
		{Advertise: "example.com"},
		{Advertise: "192.0.2.1:80"},
		{Advertise: "::"},
		{Network: "no-such-interface"},
	} {
		if _, err := s.Site(); !strings.Contains(fmt.Sprint(err), s.Ports+s.Advertise+s.Network) {
			t.Errorf("%+v: got %v", s, err)
		}
	}
	for address, ok := range map[string]bool{"a:1": true, "[::1]:7420": true, ":0": true, "a": false, "::1:7420": false, "a:http": false} {
		if err := CheckAddress(address); (err == nil) != ok {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

func TestListenKeepsToItsPorts(t *testing.T) {
	site, err := Settings{Ports: "29000-29019", Advertise: "192.0.2.1"}.Site()
	if err != nil {
		t.Fatal(err)
	}
	site = site.Or(Loopback.IP)
	evenOnly := func(a netip.AddrPort) error {
		if a.Port()%2 == 1 {
			return errors.New("odd")
		}
		return nil
	}
	for opened := 0; ; opened++ {
		listener, err := site.Listen(evenOnly)
		if err != nil {
			if opened == 0 || !strings.Contains(err.Error(), "none of the ports 29000-29019 is free") {
				t.Fatalf("after %d ports: %v", opened, err)
			}
			return
		}
		defer listener.Close()
		got := site.Advertised(AddrOf(listener.Addr()).Port())
		if port := got.Port(); got.Addr() != site.Public || port < 29000 || port > 29019 || port%2 == 1 {
			t.Fatalf("it advertises %v", got)
		}
	}
}
