package transfer_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/copse/copse/internal/member/transfer"
)

const pieceSize = 4

func image(head string, blocks ...string) transfer.Image {
	image := transfer.Image{Head: []byte(head)}
	for _, b := range blocks {
		image.Blocks = append(image.Blocks, []byte(b))
	}
	return image
}

func offerOf(t rapid.TB, leader *transfer.Pieces) *transfer.Offer {
	t.Helper()
	message, err := leader.Offer()
	if err != nil {
		t.Fatal(err)
	}
	offer, err := transfer.ParseOffer(message, pieceSize)
	if err != nil {
		t.Fatal(err)
	}
	return offer
}

func TestEveryMemberGetsTheLeadersBytes(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("aaab")), 0, 14, -1)
	images := rapid.Custom(func(t *rapid.T) transfer.Image {
		return image(text.Draw(t, "head"), rapid.SliceOfN(text, 0, 4).Draw(t, "blocks")...)
	})
	rapid.Check(t, func(t *rapid.T) {
		offered, others := images.Draw(t, "leader"), rapid.SliceOfN(images, 1, 3).Draw(t, "others")
		leader := transfer.Cut(offered, pieceSize)
		offer := offerOf(t, leader)
		request := offer.NewRequest(len(others))
		for rank, own := range others {
			request.Ask(offer, rank, transfer.Cut(own, pieceSize))
		}
		for _, own := range others {
			pieces, sent := transfer.Cut(own, pieceSize), slices.Collect(request.Pieces())
			equal := bytes.Equal(own.Head, offered.Head) && bytes.Equal(slices.Concat(own.Blocks...), slices.Concat(offered.Blocks...))
			if offer.Matches(pieces, false) != equal {
				t.Fatalf("Matches is %v for %q", !equal, own.Blocks)
			}
			state := offer.Contents()
			if !offer.IsSmall() {
				state = &transfer.Receiver{Offer: offer, Request: request, Own: pieces, Receive: func(piece []byte) error {
					if next := leader.At(sent[0]); copy(piece, next) != len(piece) || len(next) != len(piece) {
						t.Fatalf("piece %d has %d bytes, and %d are expected", sent[0], len(next), len(piece))
					}
					sent = sent[1:]
					return nil
				}}
			}
			var got bytes.Buffer
			buffer := make([]byte, rapid.IntRange(1, 2*pieceSize).Draw(t, "size of reads"))
			_, err := io.CopyBuffer(struct{ io.Writer }{&got}, state, buffer)
			if want := slices.Concat(offered.Head, slices.Concat(offered.Blocks...)); err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Fatalf("got %q and %v, want %q", got.Bytes(), err, want)
			}
			if !offer.IsSmall() && len(sent) > 0 {
				t.Fatalf("pieces %v are left unread", sent)
			}
		}
	})
}

func TestOnlyPiecesThatDifferAreRequested(t *testing.T) {
	offer := offerOf(t, transfer.Cut(image("head", "0000111122", "223333"), pieceSize))
	request := offer.NewRequest(10)
	request.Ask(offer, 9, transfer.Cut(image("a longer head", "00001111", "2x223333"), pieceSize))
	if ranks, pieces := slices.Collect(request.Ranks()), slices.Collect(request.Pieces()); !slices.Equal(ranks, []int{9}) || !slices.Equal(pieces, []int{0, 3}) {
		t.Errorf("ranks %v ask for pieces %v, want 9 to ask for 0 and 3", ranks, pieces)
	}
}

func TestTheKeyStandsForTheHeadOnlyAfterJoining(t *testing.T) {
	keyed := func(head, block string) *transfer.Pieces {
		image := image(head, block)
		image.Key.Lo = 1
		return transfer.Cut(image, pieceSize)
	}
	offer := offerOf(t, keyed("head", "block"))
	if own := keyed("other", "block"); !offer.Matches(own, false) || offer.Matches(own, true) {
		t.Error("a head with the same key must match for a holder, and not for a newcomer")
	}
	if offer.Matches(keyed("head", "other"), false) {
		t.Error("other blocks match")
	}
}

func TestACopyIsApartFromTheStateAndReusesMemory(t *testing.T) {
	state := image("head", "ab", "cd")
	first := state.Copy(nil)
	if !state.EqualsCopy(first) || state.EqualsCopy(nil) || image("head", "ab").EqualsCopy(first) || image("other", "abcd").EqualsCopy(first) {
		t.Error("a copy must equal its image, and no other")
	}
	state.Blocks[1][1] = 'x'
	if state.EqualsCopy(first) {
		t.Error("the copy has changed with the state")
	}
	if second := state.Copy(first); !state.EqualsCopy(second) || &second.Blocks[0][0] != &first.Blocks[0][0] {
		t.Errorf("the second copy has %q, or new memory", second.Blocks)
	}
}

func TestAReceiverReportsWhatDoesNotArrive(t *testing.T) {
	offer, broken := offerOf(t, transfer.Cut(image("head", "block"), pieceSize)), errors.New("broken")
	r := transfer.Receiver{Offer: offer, Request: offer.NewRequest(1), Receive: func([]byte) error { return broken }}
	if _, err := io.ReadAll(new(r)); err == nil {
		t.Error("a piece that is neither sent nor held gives no error")
	}
	r.Request.Ask(offer, 0, nil)
	if _, err := io.ReadAll(&r); !errors.Is(err, broken) {
		t.Errorf("got %v, want %v", err, broken)
	}
}

func FuzzParseOffer(f *testing.F) {
	own := transfer.Cut(image("head", "block"), pieceSize)
	for _, pieces := range []*transfer.Pieces{own, transfer.Cut(image("h", "b"), pieceSize)} {
		message, _ := pieces.Offer()
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		offer, err := transfer.ParseOffer(message, pieceSize)
		if err != nil {
			return
		}
		offer.Matches(own, false)
		state := offer.Contents()
		if !offer.IsSmall() {
			request := offer.NewRequest(1)
			request.Ask(offer, 0, nil)
			state = &transfer.Receiver{Offer: offer, Request: request, Own: own, Receive: func([]byte) error { return nil }}
		}
		if n, err := io.Copy(io.Discard, state); err != nil || int(n) != offer.HeadSize+offer.BlockSize {
			t.Fatalf("read %d bytes of %d and %d: %v", n, offer.HeadSize, offer.BlockSize, err)
		}
	})
}
