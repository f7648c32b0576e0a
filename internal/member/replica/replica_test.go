package replica_test

import (
	"encoding/gob"
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/internal/member/replica"
)

// encoded returns what a leader sends that joined with this state, and then worked on it.
func encoded[T any](t testing.TB, c codec.Codec[T], leader *T, work func(*T)) []byte {
	t.Helper()
	state := replica.New(leader, c)
	data, err := state.Encode()
	if err == nil && work != nil {
		work(leader)
		data, err = state.Encode()
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// join makes a newcomer adopt the data.
func join[T any](t testing.TB, c codec.Codec[T], newcomer *T, data []byte) {
	t.Helper()
	install, err := replica.New(newcomer, c).Prepare(data, nil, true)
	if err != nil {
		t.Fatal(err)
	}
	install()
}

// adopt is join for a state that must then be deeply equal to the leader's.
func adopt[T any](t *testing.T, c codec.Codec[T], newcomer, leader *T, work func(*T)) {
	t.Helper()
	join(t, c, newcomer, encoded(t, c, leader, work))
	if !reflect.DeepEqual(newcomer, leader) {
		t.Fatalf("the newcomer has %#v, and the leader %#v", *newcomer, *leader)
	}
}

func expect(t *testing.T, claims map[string]bool) {
	t.Helper()
	for claim, holds := range claims {
		if !holds {
			t.Errorf("it is not so that %s", claim)
		}
	}
}

// merging is a program's own codec.
type merging[T any] struct{}

func (merging[T]) Append(buf []byte, v T) ([]byte, error) {
	data, err := json.Marshal(&v)
	return append(buf, data...), err
}

func (merging[T]) Decode(data []byte, dst *T) error { return json.Unmarshal(data, dst) }

func withEachCodec[T any](t *testing.T, test func(*testing.T, codec.Codec[T])) {
	for name, c := range map[string]codec.Codec[T]{"binary": codec.Binary[T](), "gob": codec.Gob[T](), "JSON": codec.JSON[T](), "custom": merging[T]{}} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

type layer struct {
	Weights []float64
	Bias    *float64
}

type model struct {
	Step    int
	Counter *int
	Flat    []float64
	Views   [][]float64
	Best    *layer
	Layers  []*layer
	Current *layer
	Inline  []layer
	ByName  map[string]layer
	Alias   map[string]layer
	Array   [2][]float64
}

func newLayer(x float64) *layer { return &layer{[]float64{x, x}, new(x)} }

func TestKeptReferencesSeeTheAdoptedState(t *testing.T) {
	build := func(x float64) *model {
		return &model{
			Flat: []float64{x}, Layers: []*layer{newLayer(x)}, Inline: []layer{*newLayer(x)},
			ByName: map[string]layer{"a": *newLayer(x)}, Array: [2][]float64{1: {x}},
		}
	}
	withEachCodec(t, func(t *testing.T, c codec.Codec[model]) {
		m := build(1)
		m.ByName["stale"] = layer{}
		flat, first, bias, inline, byName, named, array := m.Flat, m.Layers[0], m.Layers[0].Bias, &m.Inline[0], m.ByName, m.ByName["a"].Weights, m.Array[1]
		adopt(t, c, m, build(2), nil)
		expect(t, map[string]bool{
			"a slice is kept":             &flat[0] == &m.Flat[0],
			"a pointer is kept":           first == m.Layers[0] && bias == first.Bias,
			"an element is kept":          inline == &m.Inline[0],
			"a map is kept":               len(byName) == 1,
			"a slice in a map is kept":    &named[0] == &m.ByName["a"].Weights[0],
			"a slice in an array is kept": &array[0] == &m.Array[1][0],
		})
	})
}

func TestTheLeadersSharingIsRebuilt(t *testing.T) {
	tie := func(m *model) {
		m.Flat = []float64{1, 2, 3, 4}
		m.Views, m.Counter = [][]float64{m.Flat[:2], m.Flat[1:]}, &m.Step
		m.Layers, m.Inline = []*layer{newLayer(5), {m.Flat[2:], &m.Flat[0]}}, []layer{*newLayer(6), *newLayer(7)}
		m.Best, m.Current = m.Layers[1], &m.Inline[1]
		m.ByName = map[string]layer{"a": {Weights: m.Flat[3:]}}
		m.Alias = m.ByName
		overlapped := []float64{8, 9, 10}
		m.Array = [2][]float64{overlapped[:2], overlapped[1:]}
	}
	withEachCodec(t, func(t *testing.T, c codec.Codec[model]) {
		tied := &model{}
		tie(tied)
		for _, m := range []*model{{}, {Flat: []float64{0}, Views: [][]float64{{0, 0}}}, tied} {
			adopt(t, c, m, &model{}, tie)
			m.Alias["b"] = layer{}
			expect(t, map[string]bool{
				"views share a buffer":         &m.Views[0][1] == &m.Flat[1] && &m.Views[1][0] == &m.Flat[1],
				"a pointer is to a field":      m.Counter == &m.Step,
				"two pointers are one":         m.Best == m.Layers[1] && m.Best.Bias == &m.Flat[0],
				"a pointer is to an element":   m.Current == &m.Inline[1],
				"a view in a map is one":       &m.ByName["a"].Weights[0] == &m.Flat[3],
				"two maps are one":             len(m.ByName) == 2,
				"slices overlap by themselves": &m.Array[0][1] == &m.Array[1][0],
			})
		}
	})
}

func TestAMovedPointerLeavesItsOldTargetAlone(t *testing.T) {
	build := func() *model {
		m := &model{Layers: []*layer{newLayer(1), newLayer(2)}, Inline: []layer{*newLayer(3), *newLayer(4)}}
		m.Best, m.Current = m.Layers[0], &m.Inline[0]
		return m
	}
	for _, joining := range []bool{true, false} {
		c, m := codec.Gob[model](), build()
		layers, weights := slices.Clone(m.Layers), m.Inline[1].Weights
		data := encoded(t, c, build(), func(m *model) { m.Best, m.Current = m.Layers[1], &m.Inline[1] })
		install, err := replica.New(m, c).Prepare(data, nil, joining)
		if err != nil {
			t.Fatal(err)
		}
		install()
		expect(t, map[string]bool{
			"the layers stay":    slices.Equal(layers, m.Layers) && layers[0].Weights[0] == 1 && &weights[0] == &m.Inline[1].Weights[0],
			"the pointers moved": m.Best == layers[1] && m.Current == &m.Inline[1],
		})
	}
}

func TestMemoryThatTheLeaderReplacedIsNotWritten(t *testing.T) {
	withEachCodec(t, func(t *testing.T, c codec.Codec[model]) {
		rows := [][]float64{{1}, {2}, {3}}
		adopt(t, c, &model{Views: slices.Clone(rows)}, &model{Views: [][]float64{{1}, {2}, {3}}}, func(m *model) {
			m.Views[0], m.Views[1], m.Views[2] = []float64{9}, m.Views[2], m.Views[1]
		})
		if !reflect.DeepEqual(rows, [][]float64{{1}, {2}, {3}}) {
			t.Errorf("the rows that the state began with are %v", rows)
		}
	})
}

func TestLengthsThatDiffer(t *testing.T) {
	c := codec.Gob[model]()
	buffer := make([]float64, 4)
	m := &model{Flat: buffer[:1]}
	adopt(t, c, m, &model{Flat: []float64{1, 2, 3}}, nil)
	expect(t, map[string]bool{"a slice grows into its capacity": buffer[2] == 3 && cap(m.Flat) == 4})
	adopt(t, c, m, &model{Flat: []float64{4}}, nil)
	expect(t, map[string]bool{"a slice shrinks in place": buffer[0] == 4})

	m = &model{Array: [2][]float64{buffer[:2], buffer[2:]}}
	adopt(t, c, m, &model{Array: [2][]float64{{5, 6, 7}, {8, 9}}}, nil)
	expect(t, map[string]bool{"a slice does not grow into its neighbour": buffer[2] == 8})

	m = &model{Flat: buffer, Views: [][]float64{buffer, buffer}}
	adopt(t, c, m, &model{Flat: []float64{1, 2, 3, 4}, Views: [][]float64{{5, 6, 7, 8}, {}}}, nil)
	expect(t, map[string]bool{"slices part as the leader's have": buffer[0] == 1 && cap(m.Views[1]) == 0})
}

func TestWhatGobOmitsIsRestored(t *testing.T) {
	type zeros struct {
		Number     *float64
		Deep       **string
		Time       *time.Time
		Empty, Nil []int
		Maps       []map[int]int
		InMap      map[string]layer
		Points     []struct{ X float32 }
		NaN        []float64
	}
	c, minusZero := codec.Gob[zeros](), math.Copysign(0, -1)
	leader := &zeros{
		Number: &minusZero, Deep: new(new("")), Time: &time.Time{}, Empty: []int{}, Maps: []map[int]int{nil, {}},
		InMap: map[string]layer{"a": {[]float64{}, new(0.0)}}, Points: []struct{ X float32 }{{float32(minusZero)}},
	}
	z := &zeros{Nil: []int{1}}
	adopt(t, c, z, leader, nil)
	expect(t, map[string]bool{"-0 keeps its sign": math.Signbit(float64(z.Points[0].X)) && math.Signbit(*z.Number)})
	join(t, c, z, encoded(t, c, &zeros{NaN: []float64{math.NaN()}}, nil))
	expect(t, map[string]bool{"NaN arrives": math.IsNaN(z.NaN[0]), "nil arrives": z.Number == nil})
}

func TestInterfaces(t *testing.T) {
	gob.Register(&layer{})
	gob.Register(model{})
	build := func(x float64) []any { return []any{newLayer(x), model{Flat: []float64{x}}, []float64{x}, x, nil} }
	state, leader := build(1), build(2)
	state[3], state[4] = "another type", 1
	kept := slices.Clone(state)
	adopt(t, codec.Gob[[]any](), &state, &leader, nil)
	if !reflect.DeepEqual(kept[:3], leader[:3]) {
		t.Errorf("what the interfaces held has become %v, want %v", kept[:3], leader[:3])
	}
}

func TestTypesThatMarshalThemselves(t *testing.T) {
	type numbers struct {
		Flat   []float64
		Matrix *mat.Dense
		Big    *big.Int
		When   time.Time
		Source *rand.PCG
	}
	build := func(x int64, zone *time.Location) *numbers {
		n := &numbers{Flat: []float64{float64(x), 0, 0, 0, 0}, Big: big.NewInt(x), When: time.Unix(x, 0).In(zone), Source: rand.NewPCG(uint64(x), 0)}
		n.Matrix = mat.NewDense(2, 2, n.Flat[:4])
		return n
	}
	c, zone := codec.Gob[numbers](), time.FixedZone("east", 3600)
	n, leader := build(1, zone), build(2, time.FixedZone("west", -3600))
	row, number, generator := n.Matrix.RowView(0), n.Big, rand.New(n.Source)
	data := encoded(t, c, leader, nil)
	join(t, c, n, data)
	var blank numbers
	join(t, c, &blank, data)
	blank.Flat[3] = 7
	expect(t, map[string]bool{
		"a view of the matrix is kept": row.AtVec(0) == 2 && &n.Flat[0] == &n.Matrix.RawMatrix().Data[0],
		"a new matrix is a view too":   blank.Matrix.At(1, 1) == 7,
		"the number is kept":           number.Int64() == 2,
		"the generator is kept":        generator.Uint64() == leader.Source.Uint64(),
		"the time arrives":             n.When.Equal(leader.When),
		"its old zone is unharmed":     zone.String() == "east",
	})
}

func TestProtocolBuffers(t *testing.T) {
	type message = descriptorpb.SourceCodeInfo
	build := func(x int32) *message {
		return &message{Location: []*descriptorpb.SourceCodeInfo_Location{{Path: []int32{x}, Span: make([]int32, x)}}}
	}
	c, m, leader := codec.Proto[*message](), build(1), build(2)
	kept, reflection, path := m, m.ProtoReflect(), m.Location[0].Path
	size := proto.Size(m)
	join(t, c, &m, encoded(t, c, &leader, nil))
	expect(t, map[string]bool{
		"the message is kept":    kept == m && proto.Equal(reflection.Interface(), leader),
		"a field in it is kept":  path[0] == 2,
		"its size is worked out": proto.Size(m) == size+1,
	})
}

type cached struct {
	Flat []float64
	Tail []float64  `json:"-"`
	Root *cached    `json:"-"`
	Lock sync.Mutex `json:"-"`
}

func TestSkippedFieldsAreEachMembersOwn(t *testing.T) {
	build := func(flat ...float64) *cached {
		c := &cached{Flat: flat, Tail: flat[1:]}
		c.Root = c
		return c
	}
	for _, c := range []codec.Codec[*cached]{codec.JSON[*cached](), merging[*cached]{}} {
		state := build(1, 2)
		state.Lock.Lock()
		join(t, c, &state, encoded(t, c, new(build(3, 4)), nil))
		expect(t, map[string]bool{"they are kept": state.Tail[0] == 4 && state.Root == state && !state.Lock.TryLock()})

		longer := encoded(t, c, new(build(5, 6, 7)), nil)
		_, err := replica.New(&state, c).Prepare(longer, nil, true)
		wantRefusal(t, err, "cached.Tail, which the codec skips")
		expect(t, map[string]bool{"a refusal changes nothing": slices.Equal(state.Flat, []float64{3, 4})})
		state.Tail = nil
		join(t, c, &state, longer)
	}
}

// A ring's decoded form has a cycle.
type ring struct {
	Values []int
	next   *ring
}

func (r *ring) GobEncode() ([]byte, error) { return json.Marshal(r.Values) }

func (r *ring) GobDecode(data []byte) error {
	r.next = &ring{next: r}
	err := json.Unmarshal(data, &r.Values)
	r.next.Values = r.Values[1:]
	return err
}

func TestWhatAnUnmarshalerBuildsIsKept(t *testing.T) {
	c, r := codec.Gob[*ring](), &ring{Values: []int{0, 0}}
	values := r.Values
	join(t, c, &r, encoded(t, c, new(&ring{Values: []int{1, 2}}), nil))
	expect(t, map[string]bool{"the cycle is whole": r.next.next == r, "the view is one": &r.next.Values[0] == &values[1] && values[1] == 2})
}

func wantRefusal(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got the error %v, want one with %q", err, phrase)
	}
}

func refusal[T any](c codec.Codec[T], state T) error {
	_, err := replica.New(&state, c).Encode()
	return err
}

func TestStatesThatWouldChangeAreRefused(t *testing.T) {
	type settings struct{ Options map[string]any }
	type hidden struct{ Shown, hidden int }
	type matrices struct{ Whole, Part *mat.Dense }
	gob.Register(hidden{})
	whole := mat.NewDense(2, 2, nil)
	for phrase, err := range map[string]error{
		`settings.Options["t"]: its type time.Month comes back as float64`: refusal(codec.JSON[settings](), settings{map[string]any{"t": time.May}}),
		`settings.Options["n"]: 9007199254740993 comes back as`:            refusal(codec.JSON[settings](), settings{map[string]any{"n": int64(1<<53 + 1)}}),
		`settings.Options["x"].hidden: 2 comes back as 0`:                  refusal(codec.Gob[settings](), settings{map[string]any{"x": hidden{1, 2}}}),
		`hidden.hidden: 2 comes back as 0`:                                 refusal(merging[hidden]{}, hidden{1, 2}),
		`[]string[0]: "\xff" comes back`:                                   refusal(codec.JSON[[]string](), []string{"\xff"}),
		`key "\xff" does not come back`:                                    refusal(codec.JSON[map[string]int](), map[string]int{"\xff": 1}),
		`matrices.Part.mat.Data shares memory with`:                        refusal(codec.Gob[matrices](), matrices{whole, whole.Slice(0, 2, 0, 1).(*mat.Dense)}),
	} {
		wantRefusal(t, err, phrase)
	}
	if err := refusal(codec.Gob[settings](), settings{map[string]any{"loss": math.NaN(), "empty": []int{}}}); err != nil {
		t.Error(err)
	}
}

func TestDataWithoutALayout(t *testing.T) {
	c, first := codec.Gob[model](), []float64{7, 7}
	m := &model{Flat: first, Views: [][]float64{first[1:]}, Array: [2][]float64{first[:0]}, Counter: new(0)}
	data, err := c.Append(nil, model{Flat: []float64{1, 2}, Views: [][]float64{{2}}, Counter: new(0)})
	if err != nil {
		t.Fatal(err)
	}
	join(t, c, m, data)
	expect(t, map[string]bool{
		"the views are as they were":    &m.Views[0][0] == &m.Flat[1] && m.Flat[1] == 2,
		"a pointer to zero stays":       m.Counter != nil,
		"the first memory is unwritten": first[0] == 7,
	})
}

// resume adopts a model that was encoded without a layout.
func resume(t *testing.T, m *model, saved model) *replica.State[model] {
	t.Helper()
	c := codec.Gob[model]()
	data, err := c.Append(nil, saved)
	if err != nil {
		t.Fatal(err)
	}
	state := replica.New(m, c)
	install, err := state.Prepare(data, nil, true)
	if err != nil {
		t.Fatal(err)
	}
	install()
	return state
}

func TestWithoutALayoutZerosAreAdoptedInPlace(t *testing.T) {
	m := &model{Step: 1, Flat: []float64{0}, Best: newLayer(0)}
	flat, best := m.Flat, m.Best
	resume(t, m, model{Flat: []float64{3}, Best: newLayer(4)})
	expect(t, map[string]bool{"a slice is kept": &flat[0] == &m.Flat[0], "a pointer is kept": best == m.Best})
}

func TestWithoutALayoutAWriteToLeftMemoryIsRefused(t *testing.T) {
	m := &model{Flat: []float64{1}}
	kept := m.Flat
	state := resume(t, m, model{Flat: []float64{3}})
	m.Step, m.Flat[0] = 1, 4
	if err := state.Check(); err != nil {
		t.Fatal(err)
	}
	kept[0]++
	wantRefusal(t, state.Check(), "model.Flat[0] had before Join")
}

func TestASliceThatAdvancedStaysInItsMemory(t *testing.T) {
	withEachCodec(t, func(t *testing.T, c codec.Codec[model]) {
		build := func() *model { return &model{Flat: make([]float64, 4, 8), Inline: []layer{*newLayer(1), *newLayer(2)}} }
		m := build()
		last, second := &m.Flat[3], &m.Inline[1]
		adopt(t, c, m, build(), func(m *model) { m.Flat, m.Best, m.Inline = append(m.Flat[2:4:6], 5), &m.Inline[1], nil })
		expect(t, map[string]bool{"the slice is kept": last == &m.Flat[1] && cap(m.Flat) == 4, "an element is kept": second == m.Best})
	})
}

func TestNewSlicesHaveTheLeadersCapacity(t *testing.T) {
	withEachCodec(t, func(t *testing.T, c codec.Codec[model]) {
		m := &model{}
		adopt(t, c, m, &model{}, func(m *model) {
			m.Flat, m.Array = make([]float64, 1, 9), [2][]float64{make([]float64, 0, 5), make([]float64, 3)}
			m.ByName = map[string]layer{"a": {Weights: make([]float64, 2, 7)}}
			buffer := make([]float64, 1000)
			m.Views = [][]float64{buffer[:1], buffer[1:2]}
		})
		got := []int{cap(m.Flat), cap(m.Array[0]), cap(m.Array[1]), cap(m.ByName["a"].Weights), cap(m.Views[0]) + cap(m.Views[1])}
		if want := []int{9, 5, 3, 7, 1000}; !slices.Equal(got, want) {
			t.Errorf("the capacities are %v, want %v", got, want)
		}
	})
}

func TestJSONKeepsTheBasicTypesInInterfaces(t *testing.T) {
	for _, c := range []codec.Codec[map[string]any]{codec.JSON[map[string]any](), merging[map[string]any]{}} {
		adopt(t, c, &map[string]any{}, &map[string]any{}, func(m *map[string]any) {
			*m = map[string]any{
				"epoch": 3, "rate": float32(0.1), "losses": []float64{1, 2}, "none": []int(nil), "bytes": []byte{1},
				"counts": map[string][]uint8{"a": {1}}, "mixed": []any{1, 1.0, map[string]any{"n": int64(2)}},
			}
		})
	}
}
