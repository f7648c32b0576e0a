package transfer

import (
	"errors"
	"iter"
	"slices"

	"github.com/copse/copse/codec"
)

// An Offer is what the leader tells all members of its state.
type Offer struct {
	manifest
	// contents is the head and the blocks of a small state.
	contents []byte
}

// offerMessage is an Offer as it travels. The piece size is part of the protocol.
type offerMessage struct {
	HeadSize, BlockSize int
	Key                 Digest
	Digests             []Digest
	Contents            []byte
}

// Offer returns the message that offers these pieces.
func (p *Pieces) Offer() ([]byte, error) {
	message := offerMessage{p.HeadSize, p.BlockSize, p.Key, p.Digests, nil}
	if p.IsSmall() {
		message.Contents = p.read(0, p.HeadSize+p.BlockSize)
	}
	return codec.Binary[offerMessage]().Append(nil, message)
}

var errOffer = errors.New("the leader's description of its state is damaged")

// ParseOffer reads such a message.
func ParseOffer(data []byte, pieceSize int) (*Offer, error) {
	var m offerMessage
	if codec.Binary[offerMessage]().Decode(data, &m) != nil || m.HeadSize < 0 || m.BlockSize < 0 || m.HeadSize+m.BlockSize < 0 {
		return nil, errOffer
	}
	o := &Offer{manifest{pieceSize, m.HeadSize, m.BlockSize, m.Key, m.Digests}, m.Contents}
	if len(o.Digests) != o.count() || o.IsSmall() && len(o.contents) != o.HeadSize+o.BlockSize {
		return nil, errOffer
	}
	return o, nil
}

// Matches reports whether adopting the offered state would change nothing for the
// member that has these pieces, which may be nil.
func (o *Offer) Matches(own *Pieces, joining bool) bool {
	if own == nil {
		return false
	}
	heads, ownHeads := o.headCount(), own.headCount()
	sameKey := !joining && o.Key == own.Key && o.Key != Digest{}
	return (sameKey || slices.Equal(o.Digests[:heads], own.Digests[:ownHeads])) && slices.Equal(o.Digests[heads:], own.Digests[ownHeads:])
}

// find returns the number of a member's own piece that is equal to an offered one.
func (o *Offer) find(piece int, own *Pieces) (ownPiece int, found bool) {
	if own == nil {
		return 0, false
	}
	ownPiece = piece
	if block := piece - o.headCount(); block >= 0 {
		ownPiece = own.headCount() + block
	}
	return ownPiece, ownPiece < len(own.Digests) && own.Digests[ownPiece] == o.Digests[piece]
}

// A Request says which members differ from the leader, and which pieces any of them lacks.
type Request struct {
	// Bits has a bit for each rank, and then one for each piece. Members combine theirs by Or.
	Bits          []byte
	ranks, pieces int
}

// NewRequest returns an empty request for a group of the given size.
func (o *Offer) NewRequest(size int) Request {
	return Request{make([]byte, (size+o.count()+7)/8), size, o.count()}
}

// Ask adds a member that differs, and the offered pieces that are not among its own, which may be nil.
func (r Request) Ask(o *Offer, rank int, own *Pieces) {
	r.set(rank)
	for piece := range r.pieces {
		if _, found := o.find(piece, own); !found {
			r.set(r.ranks + piece)
		}
	}
}

// Ranks yields, in order, the members that differ.
func (r Request) Ranks() iter.Seq[int] { return r.among(0, r.ranks) }

// Pieces yields, in order, the pieces that all of those are sent.
func (r Request) Pieces() iter.Seq[int] { return r.among(r.ranks, r.pieces) }

func (r Request) set(bit int)      { r.Bits[bit/8] |= 1 << (bit % 8) }
func (r Request) has(bit int) bool { return r.Bits[bit/8]>>(bit%8)&1 == 1 }

func (r Request) among(first, count int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range count {
			if r.has(first+i) && !yield(i) {
				return
			}
		}
	}
}
