package groupcomm_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
)

var huge = flag.Bool("huge", false, "send a message of over 2 GiB, which takes 9 GiB of memory")

// jitter varies the order in which members arrive.
func jitter(r *rand.Rand) { time.Sleep(time.Duration(r.IntN(3)) * 100 * time.Microsecond) }

// reduces checks an allreduce whose inputs are given by rank.
func reduces[E codec.Number](m *member, r groupcomm.Reducer[[]E], want E, inputs ...E) {
	m.t.Helper()
	// The longer ones reach the vector kernels, and the plan for large values.
	for _, length := range []int{1, 67, 40_001} {
		var got []E
		m.must(groupcomm.NewAllReduce(m.Group, "x", r).Do(m.ctx, &got, slices.Repeat(inputs[m.Rank():][:1], length)))
		wrong := slices.IndexFunc(got, func(e E) bool {
			x, y := float64(e), float64(want)
			return (e != want || math.Signbit(x) != math.Signbit(y)) && (!math.IsNaN(x) || !math.IsNaN(y))
		})
		if len(got) != length || wrong >= 0 {
			m.t.Errorf("%s: %d of %T %v give %d, such as %v; want %v", m.id, length, want, inputs, len(got), got[max(wrong, 0)], want)
		}
	}
}

func TestBuiltInReducers(t *testing.T) {
	type celsius float32
	run(t, job{Tasks: 3}, func(m *member) {
		reduces(m, groupcomm.Sum[int8](), 44, 100, 100, 100)
		reduces(m, groupcomm.Sum[celsius](), 0.75, 1, -0.5, 0.25)
		reduces(m, groupcomm.Product[int32](), -30, 2, -3, 5)
		reduces(m, groupcomm.Product[float64](), 3, 0.5, 2, 3)
		reduces(m, groupcomm.Min[int16](), -7, 3, -7, 5)
		reduces(m, groupcomm.Max[uint64](), 1<<63, 1, 1<<63, 2)
		reduces(m, groupcomm.And[uint32](), 0b0001, 0b0111, 0b1011, 0b1101)
		reduces(m, groupcomm.Or[int64](), 0b1011, 0b0001, 0b0011, 0b1000)
		reduces(m, groupcomm.Xor[uint8](), 0b1010, 0b0001, 0b0011, 0b1000)
	})
}

func TestNaNAndSignedZeros(t *testing.T) {
	run(t, job{Tasks: 3}, func(m *member) {
		specials[float32](m)
		specials[float64](m)
	})
}

func specials[E float32 | float64](m *member) {
	nan, minusZero, inf := E(math.NaN()), E(math.Copysign(0, -1)), E(math.Inf(1))
	for _, v := range [][]E{{nan, -inf, inf}, {minusZero, 0, 0}, {0, minusZero, minusZero}} {
		for range 3 {
			v = append(v[1:], v[0])
			reduces(m, groupcomm.Min[E](), min(v[0], v[1], v[2]), v...)
			reduces(m, groupcomm.Max[E](), max(v[0], v[1], v[2]), v...)
		}
	}
	reduces(m, groupcomm.Sum[E](), minusZero, minusZero, minusZero, minusZero)
	reduces(m, groupcomm.Sum[E](), nan, inf, 1, -inf)
}

func TestFloatSumsHaveTheSameBits(t *testing.T) {
	floats, raw := groupcomm.Sum[float32](), codec.Slice[float32]()
	var first sync.Map
	for seed := range uint64(6) {
		run(t, job{Tasks: 6, Link: links()[int(seed)%len(links())]}, func(m *member) {
			values, delays := rand.New(rand.NewPCG(0, uint64(m.Rank()))), rand.New(rand.NewPCG(seed+1, uint64(m.Rank())))
			for _, length := range []int{50, 3000, 50_001} {
				// With magnitudes so far apart, every order of adding rounds differently.
				v := make([]float32, length)
				for i := range v {
					v[i] = float32(math.Ldexp(values.Float64()-0.5, values.IntN(20)))
				}
				for _, c := range []struct {
					name string
					do   func(context.Context, *[]float32, []float32) error
				}{
					{"allreduce", groupcomm.NewAllReduce(m.Group, "x", floats).Do},
					{"reduce at " + m.id, groupcomm.NewReduce(m.Group, "x", floats).Do},
					{"reduce-scatter at " + m.id, groupcomm.NewReduceScatter(m.Group, "x", floats).Do},
				} {
					var total []float32
					jitter(delays)
					m.must(c.do(m.ctx, &total, v))
					bits, err := raw.Append(nil, total)
					m.must(err)
					key := fmt.Sprintf("%s of %d", c.name, length)
					if want, _ := first.LoadOrStore(key, bits); !bytes.Equal(bits, want.([]byte)) {
						t.Errorf("with seed %d, %s gets other bits from the %s", seed, m.id, key)
					}
				}
			}
		})
	}
}

func TestHugeMessage(t *testing.T) {
	if !*huge {
		t.Skip("it needs the flag -huge")
	}
	const length = 1<<28 + 3
	inputs, totals := [2][]int64{}, [2][]int64{}
	for _, link := range links() {
		run(t, job{Tasks: 2, Link: link}, func(m *member) {
			v, total := &inputs[m.Rank()], &totals[m.Rank()]
			*v = slices.Grow((*v)[:0], length)[:length]
			for i := range *v {
				(*v)[i] = wide.item(m.Rank(), i)
			}
			check := func(call string, got []int64, want func(i int) int64) {
				m.equal(call+"'s length", len(got), length)
				for i, e := range got {
					if e != want(i) {
						m.must(fmt.Errorf("%s over %s: element %d is %#x", call, link, i, e))
					}
				}
			}
			clear(*total)
			m.must(groupcomm.NewAllReduce(m.Group, "x", wide.reducer).Do(m.ctx, total, *v))
			check("allreduce", *total, func(i int) int64 { return wide.item(0, i) + wide.item(1, i) })
			m.must(groupcomm.NewBroadcast(m.Group, "x", wide.codec).Do(m.ctx, v))
			check("broadcast", *v, func(i int) int64 { return wide.item(0, i) })
		})
	}
}
