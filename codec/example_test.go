package codec_test

import (
	"fmt"
	"log"
	"net/netip"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/copse/copse/codec"
)

// addrCodec encodes IP addresses in their binary form.
type addrCodec struct{}

func (addrCodec) Append(buf []byte, v netip.Addr) ([]byte, error) { return v.AppendBinary(buf) }
func (addrCodec) Decode(data []byte, dst *netip.Addr) error       { return dst.UnmarshalBinary(data) }

// A codec of your own is two methods.
func ExampleCodec() {
	var c codec.Codec[netip.Addr] = addrCodec{}
	data, err := c.Append(nil, netip.MustParseAddr("192.0.2.1"))
	if err != nil {
		log.Fatal(err)
	}
	var addr netip.Addr
	if err := c.Decode(data, &addr); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(data), addr)
	// Output: 4 192.0.2.1
}

func ExampleSlice() {
	c := codec.Slice[float32]()
	data, err := c.Append(nil, []float32{1, 2.5, -3})
	if err != nil {
		log.Fatal(err)
	}
	var weights []float32
	if err := c.Decode(data, &weights); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(data), weights)
	// Output: 12 [1 2.5 -3]
}

// Nothing of the old value survives decoding.
func ExampleBinary() {
	type Tally struct {
		Round int
		Words map[string]int
	}
	c := codec.Binary[Tally]()
	data, err := c.Append(nil, Tally{Words: map[string]int{"oak": 2}})
	if err != nil {
		log.Fatal(err)
	}
	tally := Tally{Round: 7, Words: map[string]int{"ash": 1}}
	if err := c.Decode(data, &tally); err != nil {
		log.Fatal(err)
	}
	fmt.Println(tally)
	// Output: {0 map[oak:2]}
}

func ExampleBinary_refused() {
	type Layer struct {
		Weights []float64
		bias    float64
	}
	type Model struct{ Layers []Layer }
	_, err := codec.Binary[Model]().Append(nil, Model{Layers: []Layer{{bias: 1}}})
	fmt.Println(err)
	// Output: codec: Binary cannot carry codec_test.Model.Layers[i].bias: it is unexported
}

func ExampleJSON() {
	type Settings struct {
		Rate float64      `json:"rate"`
		Log  func(string) `json:"-"`
	}
	data, err := codec.JSON[Settings]().Append(nil, Settings{Rate: 0.1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(data))
	// Output: {"rate":0.1}
}

func ExampleProto() {
	c := codec.Proto[*wrapperspb.StringValue]()
	data, err := c.Append(nil, wrapperspb.String("hazel"))
	if err != nil {
		log.Fatal(err)
	}
	var message *wrapperspb.StringValue
	if err := c.Decode(data, &message); err != nil {
		log.Fatal(err)
	}
	fmt.Println(message.GetValue())
	// Output: hazel
}
