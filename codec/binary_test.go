package codec_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/copse/copse/codec"
)

type (
	point  struct{ X, Y float32 }
	gapped struct {
		Small int8
		Large uint64
	}
	nested []nested

	// everything has a field of each sort that rapid can make.
	everything struct {
		Flag    bool
		Count   int
		Name    string
		Bytes   []byte
		Rows    [][]float64
		Points  []point
		Gapped  []gapped
		Array   [2][]int16
		Pointer **uint
		Set     map[point]struct{}
		ByName  map[string][]int32
	}

	// wider adds those that it cannot.
	wider struct {
		All     everything
		Complex complex64
		When    time.Time
		Big     map[netip.Addr]big.Int
		Nested  nested
		Next    *wider
	}
)

func encode[T any](t rapid.TB, v T) []byte {
	t.Helper()
	data, err := codec.Binary[T]().Append(nil, v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func survivesBinary[T any](t *testing.T, values ...T) {
	t.Helper()
	survives(t, codec.Binary[T](), values...)
}

func widerSample() wider {
	return wider{
		All:     everything{Rows: [][]float64{nil, {}, make([]float64, 40)}, ByName: map[string][]int32{"a": {1}, "b": nil}},
		Complex: 1 + 2i, When: time.Unix(1e9, 5).UTC(), Big: map[netip.Addr]big.Int{netip.IPv6Loopback(): *big.NewInt(-7)},
		Nested: nested{nil, {}, {{}}}, Next: &wider{},
	}
}

func TestBinaryRoundTrip(t *testing.T) {
	survivesBinary(t, wider{}, widerSample())
	survivesBinary(t, nil, []int{}, []int{0})
	survivesBinary(t, nil, map[int]*int{}, map[int]*int{0: nil, 1: new(0)})
	survivesBinary(t, nil, new((*string)(nil)), new(new("")), new(new("\xff")))
	survivesBinary(t, nil, []struct{}{{}, {}})
	survivesBinary(t, [0]int{})
	survivesBinary(t, []*time.Time{nil, {}})
	survivesBinary(t, Chain{&Chain{N: 1}, 2})
	survivesBinary(t, ownGob{time.Unix(1, 0).UTC(), 3})

	bits := []uint64{1 << 63, 0x7ff0_0000_0000_0123}
	got := through(t, codec.Binary[[2]float64](), [2]float64{math.Float64frombits(bits[0]), math.Float64frombits(bits[1])}, [2]float64{})
	if math.Float64bits(got[0]) != bits[0] || math.Float64bits(got[1]) != bits[1] {
		t.Errorf("-0 and a NaN came back as %x", got)
	}
}

// ownGob inherits MarshalBinary, which would lose N.
type ownGob struct {
	time.Time
	N byte
}

func (o ownGob) GobEncode() ([]byte, error) { return o.AppendBinary([]byte{o.N}) }

func (o *ownGob) GobDecode(data []byte) error {
	o.N = data[0]
	return o.UnmarshalBinary(data[1:])
}

func TestBinaryKeepsAnyValueAndGivesItOneEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Make[everything]().Draw(t, "v")
		got := through(t, codec.Binary[everything](), v, everything{Name: "old", ByName: map[string][]int32{"old": {1}}})
		if !reflect.DeepEqual(got, v) || !bytes.Equal(encode(t, got), encode(t, v)) {
			t.Fatalf("got %+v", got)
		}
	})
}

// Checkpoints hold these bytes, so they may never change.
// A splitter is what task.Share looks for in a codec.
type splitter[T any] interface {
	Split(v T) (head []byte, blocks [][]byte, err error)
	Assemble(head []byte, blockBytes int, next func(size int) ([]byte, error), dst *T) error
}

func assemble[T any](head, blocks []byte) (v T, err error) {
	err = codec.Binary[T]().(splitter[T]).Assemble(head, len(blocks), func(size int) (block []byte, _ error) {
		block, blocks = bytes.Clone(blocks[:size]), blocks[size:]
		return block, nil
	}, &v)
	return v, err
}

func splitSample() everything {
	return everything{
		Name: "odd", Bytes: bytes.Repeat([]byte{7}, 257), Rows: [][]float64{{1}, slices.Repeat([]float64{2}, 32), nil},
		ByName: map[string][]int32{"a": slices.Repeat([]int32{3}, 63), "b": slices.Repeat([]int32{4}, 65)},
	}
}

func TestBinarySplitsOffLargeSlices(t *testing.T) {
	v := splitSample()
	head, blocks, err := codec.Binary[everything]().(splitter[everything]).Split(v)
	if err != nil || len(blocks) != 3 || &blocks[0][0] != &v.Bytes[0] {
		t.Fatalf("got %d blocks and %v, want the memory of three slices", len(blocks), err)
	}
	joined := slices.Concat(blocks...)
	if got, err := assemble[everything](head, joined); err != nil || !reflect.DeepEqual(got, v) {
		t.Errorf("got %+v and %v, want %+v", got, err, v)
	}
	_, err = assemble[everything](head, joined[1:])
	wantError(t, err, "ends early")
	_, err = assemble[everything](head, append(joined, 0))
	wantError(t, err, "1 bytes follow")
}

func FuzzAssemble(f *testing.F) {
	c := codec.Binary[everything]().(splitter[everything])
	head, blocks, _ := c.Split(splitSample())
	f.Add(head, slices.Concat(blocks...))
	f.Fuzz(func(t *testing.T, head, joined []byte) {
		v, err := assemble[everything](head, joined)
		if err != nil {
			return
		}
		if again, blocks, err := c.Split(v); err != nil || !bytes.Equal(again, head) || !bytes.Equal(slices.Concat(blocks...), joined) {
			t.Fatalf("%+v splits in another way than it came: %v", v, err)
		}
	})
}

func TestBinaryFormat(t *testing.T) {
	type stored struct {
		On     bool
		N      int
		_      int32
		Name   string
		Floats []float32
		None   []byte
		Set    map[string]struct{}
		Pair   [2]gapped
		Addr   netip.Addr
		Big    *big.Int
		Next   *stored
	}
	const structure = "{On bool;N int;Name string;Floats []float32;None []uint8;Set map[string]{};" +
		"Pair [2]{Small int8;Large uint64;};Addr binary;Big *gob;Next *^0;}"
	v := stored{
		On: true, N: -2, Name: "oaks", Floats: []float32{1}, Set: map[string]struct{}{"b": {}, "aa": {}, "a": {}},
		Pair: [2]gapped{{1, 2}}, Addr: netip.MustParseAddr("192.0.2.1"), Big: big.NewInt(5),
	}
	digest := sha256.Sum256([]byte(structure))
	want := "01" + hex.EncodeToString(digest[:7]) + strings.Join([]string{
		"01", "feffffffffffffff", "046f616b73", "02" + "00" + "0000803f", "00", "04" + "016100" + "016200" + "02616100",
		"01" + "0200000000000000" + "00" + "0000000000000000", "04c0000201", "01" + "020205", "00",
	}, "")
	if got := hex.EncodeToString(encode(t, v)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	survivesBinary(t, v)
}

func TestBinaryRefusesTypes(t *testing.T) {
	refused(t, codec.Binary[forest](), "forest.Leaf.secret: it is unexported")
	refused(t, codec.Binary[sealed](), "sealed.text: it is unexported")
	refused(t, codec.Binary[struct{ Hook func() }](), ".Hook: it is a func")
	refused(t, codec.Binary[map[string]any](), "[k]: it is an interface")
	refused(t, codec.Binary[map[struct{ P [1]*int }]int](), "[key]: it holds a pointer")
	refused(t, codec.Binary[struct {
		time.Time
		Name string
	}](), ".Name: the struct inherits the marshaler of Time")
}

func TestBinaryRefusesValues(t *testing.T) {
	ring := &record{Scores: make([]float64, 1<<20), Next: &record{Next: &record{}}}
	ring.Next.Next.Next = ring.Next
	wantError(t, appendError(codec.Binary[*record](), ring), "cycle through a *codec_test.record")
	loop := nested{nil}
	loop[0] = loop
	wantError(t, appendError(codec.Binary[nested](), loop), "cycle")
	// These keys differ only in the zone's name, which a time's encoding leaves out.
	noon := func(zone string) time.Time { return time.Date(2000, 1, 1, 12, 0, 0, 0, time.FixedZone(zone, 3600)) }
	wantError(t, appendError(codec.Binary[map[time.Time]int](), map[time.Time]int{noon("a"): 1, noon("b"): 2}), "same encoding")

	var deep nested
	for range 10_000 {
		deep = nested{deep}
	}
	survivesBinary(t, deep)
	wantError(t, appendError(codec.Binary[nested](), nested{deep}), "more than 10000")
	data := encode(t, deep)
	wantError(t, codec.Binary[nested]().Decode(slices.Insert(data, 8, 2), &deep), "more than 10000")
}

func TestBinaryRefusesData(t *testing.T) {
	var swapped struct{ Y, X float32 }
	wantError(t, codec.Binary[struct{ Y, X float32 }]().Decode(encode(t, point{1, 2}), &swapped), "other fields or kinds")

	c, data := codec.Binary[wider](), encode(t, widerSample())
	dst := wider{Complex: 9}
	wantError(t, c.Decode(append(data, 0), &dst), "1 bytes follow")
	for size := range data {
		if err := c.Decode(data[:size], &dst); err == nil || !reflect.DeepEqual(dst, wider{Complex: 9}) {
			t.Fatalf("the first %d bytes gave %v, and left %+v", size, err, dst)
		}
	}
	wantError(t, codec.Binary[ownGob]().Decode(append(encode(t, ownGob{})[:8], 0), new(ownGob)), "panic")
}

// allocated returns the bytes that f allocates.
func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestBinaryAllocatesEachSliceOnce(t *testing.T) {
	const size = 8 << 20
	v := slices.Repeat([][]float64{make([]float64, size/8/16)}, 16)
	var data []byte
	encoding := allocated(func() { data = encode(t, v) })
	decoding := allocated(func() { _ = codec.Binary[[][]float64]().Decode(data, &v) })
	// Under the race detector, growing a slice allocates twice.
	if encoding > 5*size/2 || decoding > 5*size/4 {
		t.Errorf("for %d bytes, encoding allocated %d and decoding %d", size, encoding, decoding)
	}
}

// decodeFrugally decodes a body under the header of T, and checks the memory that it takes.
func decodeFrugally[T any](t *testing.T, body []byte) (data []byte, v T, err error) {
	t.Helper()
	data = slices.Concat(encode(t, v)[:8], body)
	if size := allocated(func() { err = codec.Binary[T]().Decode(data, &v) }); size > 1<<20+200*len(data) {
		t.Fatalf("%d bytes of data took %d of memory as a %T", len(data), size, v)
	}
	return data, v, err
}

func FuzzBinary(f *testing.F) {
	f.Add(encode(f, widerSample())[8:])
	f.Add(encode(f, widerSample().All)[8:])
	// Each of these slices claims nearly all the bytes that are left.
	f.Add(append(bytes.Repeat(binary.AppendUvarint(nil, 4000), 1000), make([]byte, 4000)...))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _, _ = decodeFrugally[wider](t, body)
		_, _, _ = decodeFrugally[nested](t, body)
		// A marshaler may accept several forms of a value, but nothing else does.
		data, v, err := decodeFrugally[everything](t, body)
		if err == nil && !bytes.Equal(encode(t, v), data) {
			t.Fatalf("%x decodes to a value whose encoding is %x", data, encode(t, v))
		}
	})
}
