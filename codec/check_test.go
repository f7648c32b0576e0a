package codec_test

import (
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/copse/copse/codec"
)

type (
	secretive struct{ Open, secret int } //nolint:unused // found by reflection
	base      struct{ ID int }
	Base      struct{ ID int }
	Chain     struct {
		*Chain
		N int
	}
	forest struct {
		Trees map[string][]*forest
		Leaf  secretive
	}
)

// sealed marshals itself, as text only and through a pointer.
type sealed struct{ text string }

func (s *sealed) MarshalText() ([]byte, error) { return []byte(s.text), nil }

func (s *sealed) UnmarshalText(data []byte) error {
	s.text = string(data)
	return nil
}

// oneWay cannot unmarshal itself.
type oneWay struct{ text string }

func (w oneWay) MarshalText() ([]byte, error) { return []byte(w.text), nil }

// overriding embeds a marshaler, but has its own.
type overriding[T any] struct {
	sealed
	Note string
}

func (o overriding[T]) MarshalText() ([]byte, error) { return []byte(o.Note[:1] + o.text), nil }

func (o *overriding[T]) UnmarshalText(data []byte) error {
	o.Note, o.text = string(data[:1]), string(data[1:])
	return nil
}

func refused[T any](t *testing.T, c codec.Codec[T], text string) {
	t.Helper()
	var v T
	wantError(t, appendError(c, v), text)
	wantError(t, c.Decode(nil, &v), text)
}

func refusedByBoth[T any](t *testing.T, text string) {
	t.Helper()
	refused(t, codec.Gob[T](), text)
	refused(t, codec.JSON[T](), text)
}

func TestRefused(t *testing.T) {
	refusedByBoth[secretive](t, "secretive.secret: it is unexported")
	refusedByBoth[*[][2]secretive](t, "[i][i].secret")
	refusedByBoth[map[secretive]int](t, "[key].secret")
	refusedByBoth[map[int]*secretive](t, "[k].secret")
	refusedByBoth[forest](t, "forest.Leaf.secret")
	refusedByBoth[oneWay](t, "oneWay.text")
	refusedByBoth[struct{ *base }](t, ".base: it is unexported")
	refusedByBoth[struct{ int }](t, ".int: it is unexported")
	refusedByBoth[struct{ Done *chan int }](t, ".Done: it is a chan")
	refusedByBoth[struct{ Hook func() }](t, ".Hook: it is a func")
	refusedByBoth[map[int]big.Int](t, "use *big.Int")
	refusedByBoth[map[int]struct{ N [1]big.Int }](t, "[k].N[i]: its marshaler needs a pointer")
	refusedByBoth[struct{ *big.Int }](t, ".Int: the struct inherits its unmarshaler")

	type stamped struct {
		time.Time
		Name string
	}
	refusedByBoth[stamped](t, "stamped.Name: the struct inherits the marshaler of Time")
	refusedByBoth[struct{ stamped }](t, "stamped.Name")
	refusedByBoth[struct {
		time.Time `json:"-"`
		Name      string
	}](t, ".Name: the struct inherits the marshaler of Time")
	refusedByBoth[struct {
		Name string
		big.Int
	}](t, ".Name: the struct inherits the marshaler of Int")
}

func TestAccepted(t *testing.T) {
	type padded struct {
		_      int
		marker struct{}
		N      int
	}
	survivesBoth(t, padded{marker: struct{}{}, N: 1})
	survivesBoth(t, struct{ Base }{Base{1}})
	survivesBoth(t, struct{ *Base }{&Base{1}})
	survivesBoth(t, struct{ A, B Base }{Base{1}, Base{2}})
	survivesBoth(t, struct{ time.Time }{time.Unix(1e9, 0).UTC()})
	survivesBoth(t, map[netip.Addr]time.Time{netip.IPv6Loopback(): time.Unix(1e9, 0).UTC()})
	survivesBoth(t, map[int][]big.Int{1: {*big.NewInt(2)}})
}

func TestOnlyJSON(t *testing.T) {
	type skipping struct {
		N    int
		Hook func() `json:"-"`
	}
	onlyJSON(t, skipping{N: 1}, ".Hook")
	onlyJSON(t, struct{ base }{base{1}}, ".base")
	onlyJSON(t, sealed{"a"}, ".text")
	onlyJSON(t, []sealed{{"a"}}, ".text")
	onlyJSON(t, overriding[int]{sealed{"a"}, "b"}, ".sealed")
}

func onlyJSON[T any](t *testing.T, v T, text string) {
	t.Helper()
	survives(t, codec.JSON[T](), v)
	refused(t, codec.Gob[T](), text)
}

func TestOnlyGob(t *testing.T) {
	type shadowing struct {
		Base
		ID int
	}
	type renaming struct {
		A int `json:"B,omitempty"`
		B int
	}
	onlyGob(t, shadowing{Base{1}, 2}, `shadowing.ID: it shares the name "ID" with codec_test.shadowing.Base.ID`)
	onlyGob(t, renaming{1, 2}, `shares the name "B"`)
	onlyGob(t, Chain{&Chain{N: 1}, 2}, "Chain.Chain: it embeds itself")
}

func onlyGob[T any](t *testing.T, v T, text string) {
	t.Helper()
	survives(t, codec.Gob[T](), v)
	refused(t, codec.JSON[T](), text)
}
