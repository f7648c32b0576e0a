package groupcomm_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
)

func TestExclusiveGivesRankZeroTheZeroValue(t *testing.T) {
	run(t, job{Tasks: 3}, func(m *member) {
		product, text, slice := 7, "old", []int{7}
		m.must(groupcomm.NewScan(m.Group, "product", groupcomm.Scalar(groupcomm.Product[int]())).Exclusive(m.ctx, &product, m.Rank()+2))
		m.must(groupcomm.NewScan(m.Group, "text", concatenation("f")).Exclusive(m.ctx, &text, m.id[8:]))
		m.must(groupcomm.NewScan(m.Group, "slice", sum).Exclusive(m.ctx, &slice, []int{1}))
		m.equal("the product", product, []int{0, 2, 6}[m.Rank()])
		m.equal("the text", text, []string{"", "0", "01"}[m.Rank()])
		m.equal("whether the slice is nil", slice == nil, m.Rank() == 0)
	})
}

// A fold frees its operands, one of which is still being sent if it is larger than a link holds.
func TestScanWithAFunctionOnLargeValues(t *testing.T) {
	const size = 8 << 20
	concat := groupcomm.ReduceFunc("concat", codec.Slice[byte](), func(a, b []byte) []byte { return append(a, b...) })
	value := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank)}, size+rank) }
	for _, link := range links() {
		run(t, job{Tasks: 4, Link: link}, func(m *member) {
			var below, got []byte
			for rank := range m.Rank() {
				below = append(below, value(rank)...)
			}
			op, v := groupcomm.NewScan(m.Group, "x", concat), value(m.Rank())
			m.must(op.Exclusive(m.ctx, &got, v))
			m.equal("whether Exclusive is right", bytes.Equal(got, below), true)
			m.must(op.Do(m.ctx, &got, v))
			m.equal("whether Do is right", bytes.Equal(got, append(below, v...)), true)
		})
	}
}

func TestScanBitsDependOnTheValuesAlone(t *testing.T) {
	const elements = 64
	var (
		mu   sync.Mutex
		seen = map[int][]float32{} // by the last rank in the sum
	)
	for _, tasks := range []int{4, 7} {
		for _, link := range links() {
			run(t, job{Tasks: tasks, Link: link}, func(m *member) {
				agree := func(last int, got []float32) {
					mu.Lock()
					defer mu.Unlock()
					for piece := range slices.Chunk(got, elements) {
						if seen[last] == nil {
							seen[last] = slices.Clone(piece)
						}
						if !slices.Equal(piece, seen[last]) {
							t.Errorf("%d tasks over %s: a sum of %d up to rank %d has other bits", tasks, link, len(got), last)
							return
						}
					}
				}
				random, v := rand.New(rand.NewPCG(1, uint64(m.Rank()))), make([]float32, elements)
				for i := range v {
					v[i] = float32(math.Ldexp(random.NormFloat64(), random.IntN(12)))
				}
				op := groupcomm.NewScan(m.Group, "x", groupcomm.Sum[float32]())
				for _, repeats := range []int{1, 3000} {
					var got []float32
					m.must(op.Do(m.ctx, &got, slices.Repeat(v, repeats)))
					agree(m.Rank(), got)
					m.must(op.Exclusive(m.ctx, &got, slices.Repeat(v, repeats)))
					agree(m.Rank()-1, got)
				}
			})
		}
	}
	if len(seen) != 7 {
		t.Errorf("there were sums up to %d ranks, want 7", len(seen))
	}
}
