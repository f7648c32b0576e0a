package replica_test

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/internal/member/replica"
)

// A tangle makes models whose parts share memory at random.
type tangle struct {
	*rand.Rand
	buffers [3][]float64
}

func newTangle(seed uint64) *tangle {
	g := &tangle{Rand: rand.New(rand.NewPCG(seed, 0))}
	for i := range g.buffers {
		for range 5 {
			g.buffers[i] = append(g.buffers[i], float64(g.IntN(4)))
		}
	}
	return g
}

func (g *tangle) slice() []float64 {
	lo := g.IntN(4)
	return [][]float64{nil, {1, 2}, g.buffers[g.IntN(3)][lo : lo+g.IntN(3)], g.buffers[g.IntN(3)]}[g.IntN(4)]
}

func (g *tangle) layer() layer {
	return layer{g.slice(), []*float64{nil, new(0.0), &g.buffers[g.IntN(3)][g.IntN(5)]}[g.IntN(3)]}
}

// change replaces some of a model's parts.
func (g *tangle) change(m *model) {
	anyLayer := func() *layer {
		choices := append([]*layer{new(g.layer())}, m.Layers...)
		for i := range m.Inline {
			choices = append(choices, &m.Inline[i])
		}
		return choices[g.IntN(len(choices))]
	}
	changes := []func(){
		func() { m.Flat = g.slice() },
		func() { m.Views = append(m.Views, g.slice()) },
		func() { m.Inline = append(m.Inline, g.layer()) },
		func() { m.Layers = append(m.Layers, anyLayer()) },
		func() { m.Best = anyLayer() },
		func() { m.Current = anyLayer() },
		func() { *anyLayer() = g.layer() },
		func() { m.ByName = map[string]layer{"a": g.layer(), "b": g.layer()} },
		func() { m.Alias = m.ByName },
		func() { m.Array[0], m.Array[1] = m.Array[1], g.slice() },
	}
	for range g.IntN(20) {
		changes[g.IntN(len(changes))]()
	}
}

// addresses lists where each of a model's numbers and layers is.
func addresses(m *model) (all []any) {
	addSlices := func(slices ...[]float64) {
		for _, s := range slices {
			for i := range s {
				all = append(all, &s[i])
			}
		}
	}
	addSlices(append([][]float64{m.Flat, m.Array[0], m.Array[1]}, m.Views...)...)
	layers := append([]*layer{m.Best, m.Current, new(m.ByName["a"]), new(m.Alias["b"])}, m.Layers...)
	for i := range m.Inline {
		layers = append(layers, &m.Inline[i])
	}
	for i, l := range layers {
		if l == nil {
			continue
		}
		if i != 2 && i != 3 { // a map's elements have no address
			all = append(all, l)
		}
		if addSlices(l.Weights); l.Bias != nil {
			all = append(all, l.Bias)
		}
	}
	return all
}

// sharing gives, for each address, the first position that has it.
func sharing(addresses []any) (pattern []int) {
	first := map[any]int{}
	for i, a := range addresses {
		if _, seen := first[a]; !seen {
			first[a] = i
		}
		pattern = append(pattern, first[a])
	}
	return pattern
}

func TestAnyStateBecomesLikeTheLeaders(t *testing.T) {
	withEachCodec(t, func(t *testing.T, c codec.Codec[model]) {
		for seed := range uint64(1000) {
			var leader, m model
			g := newTangle(seed)
			g.change(&leader)
			newTangle(seed + seed%2).change(&m) // half of the newcomers start as the leader did
			data := encoded(t, c, &leader, g.change)
			join(t, c, &m, data)
			before := addresses(&m)
			if !reflect.DeepEqual(m, leader) || !reflect.DeepEqual(sharing(before), sharing(addresses(&leader))) {
				t.Fatalf("seed %d: the newcomer has %+v, and the leader %+v", seed, m, leader)
			}

			install, err := replica.New(&m, c).Prepare(data, nil, false)
			if err != nil {
				t.Fatal(err)
			}
			install()
			for i, after := range addresses(&m) {
				if after != before[i] {
					t.Fatalf("seed %d: adopting an equal state moved part %d of %+v", seed, i, m)
				}
			}
		}
	})
}

func FuzzPrepare(f *testing.F) {
	c := codec.JSON[model]()
	for seed := range uint64(16) {
		var leader model
		g := newTangle(seed)
		g.change(&leader)
		f.Add(encoded(f, c, &leader, g.change), seed)
	}
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		var m, untouched model
		newTangle(seed).change(&m)
		newTangle(seed).change(&untouched)
		install, err := replica.New(&m, c).Prepare(data, nil, true)
		if !reflect.DeepEqual(m, untouched) {
			t.Fatal("Prepare changed the state")
		}
		if err == nil {
			install()
			addresses(&m)
		}
	})
}
