package codec_test

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/copse/copse/codec"
)

type record struct {
	Name   string
	Scores []float64
	Tags   map[string]int
	Next   *record
}

// through encodes v after a prefix, decodes it over dst, and spoils the bytes.
func through[T any](t rapid.TB, c codec.Codec[T], v, dst T) T {
	t.Helper()
	buf, err := c.Append([]byte("prefix"), v)
	if err != nil {
		t.Fatalf("%T: %v", c, err)
	}
	data, ok := bytes.CutPrefix(buf, []byte("prefix"))
	if !ok {
		t.Fatalf("%T overwrote the buffer: %q", c, buf)
	}
	if err := c.Decode(data, &dst); err != nil {
		t.Fatalf("%T: %v", c, err)
	}
	clear(data)
	return dst
}

// survives checks that each value comes back equal, even over the last one.
func survives[T any](t *testing.T, c codec.Codec[T], values ...T) {
	t.Helper()
	for _, v := range values {
		if got := through(t, c, v, values[len(values)-1]); !reflect.DeepEqual(got, v) {
			t.Errorf("%T: got %#v, want %#v", c, got, v)
		}
	}
}

func survivesBoth[T any](t *testing.T, values ...T) {
	t.Helper()
	survives(t, codec.Gob[T](), values...)
	survives(t, codec.JSON[T](), values...)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func appendError[T any](c codec.Codec[T], v T) error {
	_, err := c.Append(nil, v)
	return err
}

func TestRoundTrip(t *testing.T) {
	full := record{"a", []float64{1, 2}, map[string]int{"x": 1}, &record{Name: "b"}}
	survivesBoth(t, 0, 7)
	survivesBoth(t, "", "oak")
	survivesBoth(t, struct{}{})
	survivesBoth(t, [0]int{})
	survivesBoth(t, record{}, full)
	survivesBoth(t, nil, &record{}, &full)
	survivesBoth(t, nil, new(0), new(3))
	survivesBoth(t, nil, []byte("bytes"))
	survivesBoth(t, nil, []struct{}{{}, {}})
	survivesBoth(t, nil, map[string]struct{}{}, map[string]struct{}{"k": {}})
	survivesBoth[any](t, nil, 1.5, "text")
	survivesBoth(t, time.Time{}, time.Unix(1e9, 5).UTC())
	survivesBoth(t, nil, big.NewInt(-42))
	survivesBoth(t, nil, new(big.NewInt(42)))
	survivesBoth(t, nil, new(time.Unix(1e9, 5).UTC()))
	survivesBoth(t, struct{ At *time.Time }{}, struct{ At *time.Time }{new(time.Unix(1e9, 5).UTC())})
	survivesBoth(t, *big.NewInt(42))
	survivesBoth(t, struct{ N big.Int }{*big.NewInt(42)})
	survivesBoth(t, map[string]*big.Int{"k": big.NewInt(42)})
	survives(t, codec.Slice[time.Duration](), nil, []time.Duration{-1, time.Hour})
	survives(t, codec.JSON[[]*int](), nil, []*int{}, []*int{nil, new(0)})
}

func TestDecodeLeavesOldValueAlone(t *testing.T) {
	old := func() record {
		return record{"old", []float64{1, 2}, map[string]int{"old": 1}, &record{Name: "old"}}
	}
	v := record{"", []float64{9}, map[string]int{"new": 2}, &record{Name: "new"}}
	for _, c := range []codec.Codec[record]{codec.Gob[record](), codec.JSON[record]()} {
		dst := old()
		if got := through(t, c, v, dst); !reflect.DeepEqual(got, v) || !reflect.DeepEqual(dst, old()) {
			t.Errorf("%T: got %+v, and the old value is %+v", c, got, dst)
		}
	}
	numbers := []int{1}
	if got := through(t, codec.Slice[int](), []int{9}, numbers); got[0] != 9 || numbers[0] != 1 {
		t.Errorf("Slice: got %v, and the old value is %v", got, numbers)
	}
	message := wrapperspb.Int32(1)
	got := through(t, codec.Proto[*wrapperspb.Int32Value](), wrapperspb.Int32(0), message)
	if got.GetValue() != 0 || message.GetValue() != 1 {
		t.Errorf("Proto: got %v, and the old value is %v", got, message)
	}
}

func TestDocumentedLimits(t *testing.T) {
	type edges struct {
		Zero    float64
		Pointer *int
		Empty   []int
		Maps    []map[int]int
	}
	negativeZero := math.Copysign(0, -1)
	v := edges{negativeZero, new(0), []int{}, []map[int]int{nil}}
	got := through(t, codec.Gob[edges](), v, edges{})
	if math.Signbit(got.Zero) || !reflect.DeepEqual(got, edges{Maps: []map[int]int{{}}}) {
		t.Errorf("gob: got %#v", got)
	}
	got = through(t, codec.JSON[edges](), v, edges{})
	if !math.Signbit(got.Zero) || !reflect.DeepEqual(got, v) {
		t.Errorf("JSON: got %#v", got)
	}
	floats := through(t, codec.Gob[[]float64](), []float64{negativeZero, math.NaN()}, nil)
	if !math.Signbit(floats[0]) || !math.IsNaN(floats[1]) {
		t.Errorf("gob: got %v, want [-0 NaN]", floats)
	}

	wantError(t, appendError(codec.JSON[float64](), math.NaN()), "NaN")
	wantError(t, appendError(codec.Gob[[]*int](), []*int{nil}), "nil")
	wantError(t, appendError(codec.Gob[map[int]*int](), map[int]*int{1: nil}), "nil")
	wantError(t, appendError(codec.Gob[[]*time.Time](), []*time.Time{nil}), "nil")
	wantError(t, appendError(codec.Gob[**int](), new(*int)), "nil")
	wantError(t, appendError(codec.Gob[any](), any((*int)(nil))), "nil")
	wantError(t, appendError(codec.Gob[any](), any(record{})), "not registered")
}

func TestBadData(t *testing.T) {
	testBadData(t, codec.Slice[int32](), []int32{1, 2})
	testBadData(t, codec.Gob[record](), record{Name: "a", Tags: map[string]int{"x": 1}})
	testBadData(t, codec.JSON[record](), record{Name: "a"})
	testBadData(t, codec.Proto[*wrapperspb.StringValue](), wrapperspb.String("oak"))
	wantError(t, codec.Gob[int]().Decode(nil, new(0)), "decoding int")
}

func testBadData[T any](t *testing.T, c codec.Codec[T], v T) {
	t.Helper()
	data, err := c.Append(nil, v)
	if err != nil {
		t.Fatal(err)
	}
	for _, bad := range [][]byte{data[:len(data)-1], append(data, 0xff)} {
		dst := v
		wantError(t, c.Decode(bad, &dst), fmt.Sprintf("decoding %T", v))
		if !reflect.DeepEqual(dst, v) {
			t.Errorf("%T: a failed Decode changed the destination to %v", c, dst)
		}
	}
}

func TestSliceKeepsEveryBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.SliceOf(rapid.Map(rapid.Uint64(), math.Float64frombits)).Draw(t, "v")
		got := through(t, codec.Slice[float64](), v, []float64{1, 2, 3})
		if len(got) != len(v) {
			t.Fatalf("got %d elements, want %d", len(got), len(v))
		}
		for i := range v {
			if g, w := math.Float64bits(got[i]), math.Float64bits(v[i]); g != w {
				t.Fatalf("element %d is %#x, want %#x", i, g, w)
			}
		}
	})
}

func TestSliceMemory(t *testing.T) {
	c := codec.Slice[uint16]().(interface {
		Unit() int
		Bytes(v *[]uint16) []byte
		Resize(dst *[]uint16, size int) []byte
	})
	var v []uint16
	if c.Unit() != 2 || len(c.Bytes(&v)) != 0 || len(c.Resize(&v, 0)) != 0 {
		t.Fatalf("Unit is %d and a nil slice became %v", c.Unit(), v)
	}
	copy(c.Resize(&v, 6), "\x01\x01\x02\x02\x03\x03")
	c.Bytes(&v)[2], c.Bytes(&v)[3] = 0, 0
	if want := []uint16{0x0101, 0, 0x0303}; !reflect.DeepEqual(v, want) {
		t.Errorf("after writing through the views, got %#x, want %#x", v, want)
	}
	allocs := testing.AllocsPerRun(10, func() {
		for _, size := range []int{2, 0, 6} {
			if got := c.Resize(&v, size); len(got) != size || len(v) != size/2 {
				t.Fatalf("Resize(%d) gave %d bytes and %d elements", size, len(got), len(v))
			}
		}
	})
	if allocs != 0 {
		t.Errorf("resizing within the capacity allocates %v times", allocs)
	}
}

func TestProto(t *testing.T) {
	full, err := structpb.NewStruct(map[string]any{"a": 1, "b": "two", "c": []any{true, nil}})
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range []*structpb.Struct{nil, {}, full} {
		if got := through(t, codec.Proto[*structpb.Struct](), v, full); !proto.Equal(got, v) || (got == nil) != (v == nil) {
			t.Errorf("got %#v, want %#v", got, v)
		}
	}
	wantError(t, appendError(codec.Proto[*wrapperspb.StringValue](), wrapperspb.String("\xff")), "UTF-8")
	refused(t, codec.Proto[proto.Message](), "not a pointer to a generated message")
	refused(t, codec.Proto[*dynamicpb.Message](), "not a pointer to a generated message")
}

// Mismatch errors show these names.
func TestTypeNames(t *testing.T) {
	got := fmt.Sprintf("%T %T %T", codec.Slice[float32](), codec.Gob[[]int](), codec.JSON[string]())
	if want := "codec.sliceCodec[float32] codec.gobCodec[[]int] codec.jsonCodec[string]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
