package commit

import (
	"crypto/sha256"
	"encoding/binary"

	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/protocol/wire"
)

// A Blob is the large part of a directive, which members pass on to each other. It never changes.
type Blob struct {
	// Data is the encoding of Content, and Digest identifies it.
	Data    []byte
	Digest  uint64
	Content *wire.Directive
}

// OpenBlob decodes a blob. It returns nil if data is none.
func OpenBlob(data []byte) *Blob {
	content := &wire.Directive{}
	if len(data) == 0 || proto.Unmarshal(data, content) != nil {
		return nil
	}
	return &Blob{data, digestOf(data), content}
}

// newBlob returns nil for content that cannot be encoded. Equal content gives an equal
// digest, so a restarted driver finds the members that hold it already.
func newBlob(content *wire.Directive) *Blob {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(content)
	if err != nil {
		return nil
	}
	return &Blob{data, digestOf(data), content}
}

// digestOf is never 0, which in a status means none.
func digestOf(data []byte) uint64 {
	sum := sha256.Sum256(data)
	return binary.LittleEndian.Uint64(sum[:]) | 1
}

func (b *Blob) digest() uint64 {
	if b == nil {
		return 0
	}
	return b.Digest
}

// blobs is what a member has of blobs.
type blobs struct {
	held   *Blob
	missed uint64
	// deferred is the latest directive, while its blob is being fetched.
	deferred *wire.Directive
}

// Held returns the blob that other members may fetch from this one, or nil.
func (m *Member) Held() *Blob { return m.held }

// Wanted returns the blob that the member must fetch, and from whom, or nil.
func (m *Member) Wanted() *wire.BlobRef {
	if m.out != nil {
		return nil
	}
	return m.deferred.GetBlob()
}

// Fetched takes in the result of a fetch, which is nil if that failed.
func (m *Member) Fetched(wanted *wire.BlobRef, b *Blob) {
	if wanted != nil && wanted == m.Wanted() {
		m.receive(m.deferred, b)
	}
}

// hearOfBlob takes in a directive that refers to a blob. Until the blob is there, the
// directive is as good as still on its way.
func (m *Member) hearOfBlob(d *wire.Directive) {
	switch ref := d.Blob; {
	case ref.Digest == m.held.digest():
		m.receive(d, m.held)
	case ref.Source == nil:
		m.receive(d, OpenBlob(ref.Data))
	case proto.Equal(ref, m.Wanted()):
		d = proto.CloneOf(d)
		d.Blob, m.deferred = m.Wanted(), d // the fetch goes on
	default:
		m.deferred = d
	}
}

func (m *Member) receive(d *wire.Directive, b *Blob) {
	m.deferred = nil
	if b == nil || b.Digest != d.Blob.Digest {
		m.missed, m.unsent = d.Blob.Digest, true
		return
	}
	m.held, m.missed, m.unsent = b, 0, m.unsent || b != m.held || m.missed != 0
	m.apply(withContent(d, b.Content))
}

// withContent returns a directive for the same seat and version as d, with the fields that a blob holds from content.
func withContent(d, content *wire.Directive) *wire.Directive {
	return &wire.Directive{
		Group: d.Group, Seat: d.Seat, Number: d.Number, Revoked: d.Revoked, KeepLinks: d.KeepLinks,
		Version: content.Version, Amendment: content.Amendment, Arrivals: content.Arrivals, Decision: content.Decision,
	}
}
