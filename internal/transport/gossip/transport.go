package gossip

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/copse/copse/internal/transport/network"
)

const (
	// maxPacket is above the 1,400 bytes that memberlist sends at most.
	maxPacket = 2048
	// maxStreams bounds the connections, and so the goroutines, of one node.
	maxStreams = 64
	// errorPause keeps a lasting error, such as a lack of descriptors, from
	// costing a core.
	errorPause = 50 * time.Millisecond
)

// A transport is a UDP and a TCP socket on one port. Unlike memberlist's own,
// it ends dials and connections when it shuts down, and does not allocate 64 KiB
// for each packet.
type transport struct {
	address netip.AddrPort
	udp     *net.UDPConn
	tcp     *net.TCPListener
	packets chan *memberlist.Packet
	streams chan net.Conn
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup

	mu   sync.Mutex
	open map[*stream]struct{}
}

func listen(site network.Site) (*transport, error) {
	t := &transport{
		packets: make(chan *memberlist.Packet),
		streams: make(chan net.Conn),
		open:    make(map[*stream]struct{}),
	}
	var err error
	t.tcp, err = site.Listen(func(bound netip.AddrPort) (err error) {
		t.address = site.Advertised(bound.Port())
		t.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(bound))
		return err
	})
	if err != nil {
		return nil, err
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.readers.Go(t.readPackets)
	t.readers.Go(t.acceptStreams)
	return t, nil
}

func (t *transport) readPackets() {
	buf := make([]byte, maxPacket)
	for t.ctx.Err() == nil {
		n, from, err := t.udp.ReadFromUDP(buf)
		if err != nil {
			t.pause()
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: bytes.Clone(buf[:n]), From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
		}
	}
}

func (t *transport) acceptStreams() {
	for t.ctx.Err() == nil {
		conn, err := t.tcp.Accept()
		if err != nil {
			t.pause()
			continue
		}
		if conn, err = t.track(conn); err != nil {
			continue
		}
		select {
		case t.streams <- conn:
		case <-t.ctx.Done():
		}
	}
}

func (t *transport) pause() {
	select {
	case <-time.After(errorPause):
	case <-t.ctx.Done():
	}
}

// A stream is a connection that Shutdown closes.
type stream struct {
	net.Conn
	owner *transport
}

// track takes charge of conn, or closes it.
func (t *transport) track(conn net.Conn) (net.Conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil || len(t.open) >= maxStreams {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	s := &stream{conn, t}
	t.open[s] = struct{}{}
	return s, nil
}

// Write closes the stream on failure, which memberlist forgets if it is the
// label that fails.
func (s *stream) Write(b []byte) (int, error) {
	n, err := s.Conn.Write(b)
	if err != nil {
		_ = s.Close()
	}
	return n, err
}

func (s *stream) Close() error {
	s.owner.mu.Lock()
	defer s.owner.mu.Unlock()
	delete(s.owner.open, s)
	return s.Conn.Close()
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.address.Addr().AsSlice(), int(t.address.Port()), nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *transport) WriteTo(b []byte, address string) (time.Time, error) {
	if t.ctx.Err() != nil {
		// memberlist would blame the socket's own error on the peer, and go on probing.
		return time.Time{}, net.ErrClosed
	}
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		_, err = t.udp.WriteToUDPAddrPort(b, to)
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(t.ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return t.track(conn)
}

func (t *transport) Shutdown() error {
	t.cancel()
	_ = t.tcp.Close()
	_ = t.udp.Close()
	t.readers.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	for s := range t.open {
		_ = s.Conn.Close()
	}
	return nil
}
