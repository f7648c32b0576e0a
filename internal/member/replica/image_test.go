package replica_test

import (
	"bytes"
	"io"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/internal/member/replica"
	"github.com/copse/copse/internal/member/transfer"
)

// imageOf returns the image of a member that joined with this state, and then worked on it.
func imageOf[T any](t *testing.T, c codec.Codec[T], variable *T, work func(*T)) transfer.Image {
	t.Helper()
	state := replica.New(variable, c)
	image, err := state.Image()
	if err == nil && work != nil {
		work(variable)
		image, err = state.Image()
	}
	if err != nil {
		t.Fatal(err)
	}
	return image
}

func joinByImage[T any](t *testing.T, c codec.Codec[T], newcomer *T, image transfer.Image) {
	t.Helper()
	blocks := slices.Concat(image.Blocks...)
	install, err := replica.New(newcomer, c).Prepare(image.Head, &io.LimitedReader{R: bytes.NewReader(blocks), N: int64(len(blocks))}, true)
	if err != nil {
		t.Fatal(err)
	}
	install()
}

func TestAnImageBorrowsLargeSlices(t *testing.T) {
	type point struct{ X, Y float64 }
	type dated struct {
		When       time.Time // which has the image checked by decoding it
		Flat, View []float64
		Points     []point
	}
	build := func(x float64) *dated {
		flat := slices.Repeat([]float64{x}, 100)
		return &dated{time.Unix(int64(x), 0).UTC(), flat, flat[10:90], slices.Repeat([]point{{x, math.Copysign(0, -x)}}, 100)}
	}
	leader, newcomer, c := build(1), build(-2), codec.Binary[dated]()
	kept, image := newcomer.Flat, imageOf(t, c, leader, nil)
	joinByImage(t, c, newcomer, image)
	expect(t, map[string]bool{
		"the head holds no large slice": len(image.Head) < 200,
		"the leader is unchanged":       reflect.DeepEqual(leader, build(1)),
		"the states are equal":          reflect.DeepEqual(newcomer, leader) && math.Signbit(newcomer.Points[99].Y),
		"the newcomer keeps its memory": &newcomer.Flat[0] == &kept[0] && &newcomer.View[0] == &kept[10],
	})
}

func TestAnImageOfASlice(t *testing.T) {
	for _, leader := range [][]int32{nil, {}, {1, 2, 3}} {
		newcomer := []int32{9}
		joinByImage(t, codec.Slice[int32](), &newcomer, imageOf(t, codec.Slice[int32](), &leader, nil))
		if !reflect.DeepEqual(newcomer, leader) {
			t.Errorf("the newcomer has %#v, and the leader %#v", newcomer, leader)
		}
	}
}

func TestTheKeyTellsWhetherAHolderMustAdopt(t *testing.T) {
	withEachCodec(t, func(t *testing.T, c codec.Codec[model]) {
		keyAfter := func(work func(*model)) transfer.Digest {
			return imageOf(t, c, &model{Flat: []float64{1, 2}, Views: [][]float64{{1, 2}}}, work).Key
		}
		key := keyAfter(nil)
		expect(t, map[string]bool{
			"new memory changes nothing": key == keyAfter(func(m *model) { m.Flat = append(make([]float64, 0, 9), 1, 2) }),
			"a value counts":             key != keyAfter(func(m *model) { m.Flat[1]++ }),
			"sharing counts":             key != keyAfter(func(m *model) { m.Views[0] = m.Flat }),
			"empty is not nil":           key != keyAfter(func(m *model) { m.Array[0] = make([]float64, 0, 9) }),
		})
	})
}
