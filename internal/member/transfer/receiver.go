package transfer

import (
	"bytes"
	"errors"
	"io"
)

// Contents reads the head and the blocks of a small state.
func (o *Offer) Contents() io.Reader { return bytes.NewReader(o.contents) }

// A Receiver reads the head and the blocks of a state that is not small. It takes each piece
// that is not sent from the member's own.
type Receiver struct {
	Offer   *Offer
	Request Request
	Own     *Pieces
	// Receive fills its argument with the next piece that is sent.
	Receive func(piece []byte) error

	next int
	// unread is what is left of the piece before next.
	unread, scratch []byte
}

var errNotSent = errors.New("the leader does not send a piece of its state that this member asked for")

func (r *Receiver) Read(dst []byte) (int, error) {
	if len(r.unread) == 0 {
		if r.next == r.Request.pieces {
			return 0, io.EOF
		}
		piece := r.next
		r.next++
		from, to := r.Offer.bounds(piece)
		own, found := r.Offer.find(piece, r.Own)
		switch size, isSent := to-from, r.Request.has(r.Request.ranks+piece); {
		case !isSent && !found:
			return 0, errNotSent
		case !isSent:
			r.unread = r.Own.At(own)
		case size <= len(dst):
			if err := r.Receive(dst[:size]); err != nil {
				return 0, err
			}
			return size, nil
		default:
			if r.scratch == nil {
				r.scratch = make([]byte, r.Offer.PieceSize)
			}
			if err := r.Receive(r.scratch[:size]); err != nil {
				return 0, err
			}
			r.unread = r.scratch[:size]
		}
	}
	n := copy(dst, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
