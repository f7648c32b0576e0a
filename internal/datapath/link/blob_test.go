package link

import (
	"bytes"
	"net"
	"testing"

	"github.com/copse/copse/internal/transport/network"
)

func fetch(m *Mesh, source Seat, limit int64) (blobs <-chan []byte, cancel func()) {
	done := make(chan []byte, 1)
	return done, m.Fetch(source, limit, func(blob []byte) { done <- blob })
}

func TestFetchGetsWhatIsOffered(t *testing.T) {
	eachKind(t, func(t *testing.T, kind network.LinkKind) {
		g := newGroup(t, kind, kind)
		_, offered := frame(1, 3<<20)
		g.meshes[0].Offer(offered)
		for _, limit := range []int{4 << 20, 100} {
			blobs, _ := fetch(g.meshes[1], g.seats[0], int64(limit))
			if got, want := <-blobs, offered[:min(limit, len(offered))]; !bytes.Equal(got, want) {
				t.Errorf("got %d bytes that are not the %d offered", len(got), len(want))
			}
		}
	})
}

func TestFetchFromASeatThatHasGoneGetsNothing(t *testing.T) {
	g := newGroup(t, network.TCP, network.TCP)
	g.meshes[0].Offer([]byte("blob"))
	g.meshes[0].Close()
	blobs, _ := fetch(g.meshes[1], g.seats[0], 100)
	if got := <-blobs; len(got) > 0 {
		t.Errorf("got %q", got)
	}
}

func TestCancelEndsAFetchThatGetsNoAnswer(t *testing.T) {
	g := newGroup(t, network.TCP)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	blobs, cancel := fetch(g.meshes[0], Seat{Address: Address{TCP: silent.Addr().String()}}, 100)
	conn, err := silent.Accept()
	must(t, err)
	defer conn.Close()
	cancel()
	if got := <-blobs; got != nil {
		t.Errorf("got %q", got)
	}
}
