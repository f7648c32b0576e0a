package groupcomm_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"unsafe"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/topology"
)

// A kind is a type of element, with a way to travel and a way to combine.
type kind[E comparable] struct {
	name    string
	codec   codec.Codec[[]E]
	reducer groupcomm.Reducer[[]E]
	combine func(a, b E) E
	// item makes an input's element, so that a wrong one tells where it is from.
	item func(rank, i int) E
	// numeric values arrive in place, and builtIn reducers can ReduceScatter.
	numeric, builtIn bool
}

var (
	// Each rank has a bit of its own, so a sum shows who is in it, and how often.
	wide = kind[int64]{
		name: "int64", codec: codec.Slice[int64](), reducer: groupcomm.Sum[int64](), numeric: true, builtIn: true,
		combine: func(a, b int64) int64 { return a + b },
		item:    func(rank, i int) int64 { return int64(i)<<32 | 1<<rank },
	}
	// Single bytes put the ends of chunks and shares at odd addresses.
	narrow = kind[uint8]{
		name: "uint8", codec: codec.Slice[uint8](), reducer: groupcomm.Sum[uint8](), numeric: true, builtIn: true,
		combine: func(a, b uint8) uint8 { return a + b },
		item:    func(rank, i int) uint8 { return uint8(1 + (i+37*rank)%251) },
	}
	// Concatenation shows the order of the ranks.
	words = custom(kind[string]{
		name: "gob", codec: codec.Gob[[]string](),
		combine: func(a, b string) string { return a + b },
		item:    func(rank, i int) string { return fmt.Sprintf("%d.%d ", rank, i) },
	})
	packedWords  = custom(kind[string]{name: "binary", codec: codec.Binary[[]string](), combine: words.combine, item: words.item})
	packedAffine = custom(kind[uint64]{name: "binary affine", codec: codec.Binary[[]uint64](), combine: affine.combine, item: affine.item})
	// This is wide with a function of the program's.
	elementwise = kind[int64]{
		name: "elementwise", codec: wide.codec, reducer: groupcomm.Elementwise("add", addInto[int64]), numeric: true, builtIn: true,
		combine: wide.combine, item: wide.item,
	}
	// Order also shows in composing the maps x -> high*x + low, here on values that are not encoded.
	affine = custom(kind[uint64]{
		name: "affine", codec: codec.Slice[uint64](), numeric: true,
		combine: func(a, b uint64) uint64 { return (a>>32)*(b>>32)<<32 | uint64(uint32(a*(b>>32)+b)) },
		item:    func(rank, i int) uint64 { return uint64(2*rank+3)<<32 | uint64(i+rank*rank) },
	})
)

func custom[E comparable](k kind[E]) kind[E] {
	k.reducer = groupcomm.ReduceFunc(k.name, k.codec, k.combineAll)
	return k
}

func (k kind[E]) combineAll(a, b []E) []E {
	for i := range a {
		a[i] = k.combine(a[i], b[i])
	}
	return a
}

// null stands for the length of a nil slice.
const null = -1

func TestOperators(t *testing.T) {
	const ki = 1 << 10 / 8 // the int64s in a KiB
	flat, binary, ternary := topology.Shape{Flat: true}, topology.Shape{}, topology.Shape{FanOut: 3}
	for _, c := range []struct {
		tasks   int
		shape   topology.Shape
		lengths []int
	}{
		{1, binary, []int{8*ki + 1, 1024*ki + 1}},
		{2, binary, []int{8*ki - 1, 8 * ki, 8*ki + 1, 32*ki - 1, 32*ki + 1, 128*ki + 1, 1024*ki - 1, 3000*ki + 7}},
		{3, flat, []int{8*ki + 1, 32*ki + 1, 128*ki - 1}},
		{3, binary, []int{8*ki - 1, 32 * ki, 128*ki + 1, 2100*ki + 1}},
		{5, flat, []int{32*ki - 1, 128*ki + 3}},
		{5, binary, []int{8*ki + 1, 32*ki + 3, 1024*ki + 3}},
		{5, ternary, []int{8 * ki, 128 * ki}},
		{8, flat, []int{8*ki + 1, 32*ki + 1}},
		{8, binary, []int{8*ki - 1, 32*ki - 1, 300*ki + 5}},
		{8, ternary, []int{128*ki + 1}},
		{17, flat, []int{32*ki + 1}},
		{18, binary, []int{128*ki + 1}},
		{19, ternary, []int{8*ki + 1}},
	} {
		scripts := []func(*member){
			wide.script(c.tasks, append([]int{null, 0, 1, c.tasks - 1}, c.lengths...)...),
			narrow.script(c.tasks, c.tasks+1, 33<<10+1),
			affine.script(c.tasks, null, c.lengths[0]),
			words.script(c.tasks, null, c.tasks+1),
			packedWords.script(c.tasks, null, c.tasks+1),
			packedAffine.script(c.tasks, 3, c.lengths[0]),
			elementwise.script(c.tasks, null, 1, c.lengths[0], 33*ki+1),
			scalars,
		}
		if c.tasks <= 3 {
			scripts = append(scripts, words.script(c.tasks, 1, 4000), affine.script(c.tasks, 300*ki+1))
		}
		for _, link := range links() {
			t.Run(fmt.Sprintf("%d tasks %+v %s", c.tasks, c.shape, link), func(t *testing.T) {
				run(t, shaped(c.tasks, c.shape, link), func(m *member) {
					for _, script := range scripts {
						script(m)
					}
				})
			})
		}
	}
}

// eachWay runs calls with autocommit and inside a Step. One of the two, which
// variant chooses, is rooted at the leader, and the other at a named task.
func (m *member) eachWay(variant int, calls func(ctx context.Context, root int, o ...groupcomm.Option)) {
	ways := []func(context.Context){
		func(ctx context.Context) { calls(ctx, 0) },
		func(ctx context.Context) {
			root := m.Size() - 1 - variant%max(m.Size()-1, 1)
			calls(ctx, root, groupcomm.Root(taskID(root)))
		},
	}
	ways[variant%2](m.ctx)
	m.must(m.Step(m.ctx, func(ctx context.Context) error {
		ways[1-variant%2](ctx)
		return nil
	}))
}

// script returns one that calls every operator in every way, at each length.
func (k kind[E]) script(tasks int, lengths ...int) func(*member) {
	inputs := make([][]E, tasks)
	for rank := range inputs {
		inputs[rank] = make([]E, max(slices.Max(lengths), 0)+tasks)
		for i := range inputs[rank] {
			inputs[rank][i] = k.item(rank, i)
		}
	}
	return func(m *member) {
		e := &exercise[E]{kind: k, m: m, inputs: inputs}
		for i, n := range lengths {
			m.eachWay(i, func(ctx context.Context, root int, o ...groupcomm.Option) {
				e.ctx, e.n, e.null, e.root, e.rooted = ctx, max(n, 0), n == null, root, o
				e.broadcast()
				e.reduce()
				e.scan()
				e.scatter()
				e.gather()
				e.allToAll()
			})
		}
	}
}

// An exercise is one member's calls on one kind. Its destinations pass from call
// to call, so they come too short, too long and just right.
type exercise[E comparable] struct {
	kind[E]
	m      *member
	inputs [][]E // by rank
	dst    []E
	parts  []groupcomm.Part[[]E]

	ctx    context.Context
	n      int
	null   bool
	root   int
	rooted []groupcomm.Option
	// lent holds each input of the current call, and its original.
	lent [][2][]E
}

func (e *exercise[E]) isRoot() bool { return e.m.Rank() == e.root }

// lend returns a copy of v for use as an input.
func (e *exercise[E]) lend(v []E) []E {
	if e.null && len(v) == 0 {
		return nil
	}
	input := slices.Clone(v)
	e.lent = append(e.lent, [2][]E{input, v})
	return input
}

// returned follows every call.
func (e *exercise[E]) returned(call string, err error) {
	if err != nil {
		e.m.must(fmt.Errorf("%s: %w", e.describe(call), err))
	}
	for _, l := range e.lent {
		e.consume(call+", its input", l[0], l[1])
	}
	e.lent = nil
}

// consume checks a buffer and wipes it, which would spoil the others' results if
// the call still read it. The end, which would be read last, goes first.
func (e *exercise[E]) consume(call string, got, want []E) {
	if len(got) != len(want) {
		e.m.must(fmt.Errorf("%s: %d elements, want %d", e.describe(call), len(got), len(want)))
	}
	for hi := len(got); hi > 0; hi -= 256 {
		lo := max(hi-256, 0)
		if !e.same(got[lo:hi], want[lo:hi]) {
			for got[lo] == want[lo] {
				lo++
			}
			e.m.must(fmt.Errorf("%s: element %d is %#x, want %#x", e.describe(call), lo, any(got[lo]), any(want[lo])))
		}
		clear(got[lo:hi])
	}
}

// same compares numbers as bytes, which the race detector slows far less.
func (e *exercise[E]) same(a, b []E) bool {
	if !e.numeric {
		return slices.Equal(a, b)
	}
	size := len(a) * int(unsafe.Sizeof(a[0]))
	return unsafe.String((*byte)(unsafe.Pointer(&a[0])), size) == unsafe.String((*byte)(unsafe.Pointer(&b[0])), size)
}

func (e *exercise[E]) describe(call string) string {
	return fmt.Sprintf("%s (%d of %s, root %d, in a step: %t)", call, e.n, e.name, e.root, e.ctx != e.m.ctx)
}

func (e *exercise[E]) arrived(call string, before, got, want []E) {
	if e.numeric && len(got) > 0 && len(got) <= cap(before) && &got[0] != unsafe.SliceData(before) {
		e.m.must(fmt.Errorf("%s: the destination's capacity was not reused", e.describe(call)))
	}
	e.consume(call, got, want)
}

// gets makes a call that should set dst.
func (e *exercise[E]) gets(call string, want []E, do func() error) {
	before := e.dst
	e.returned(call, do())
	e.arrived(call, before, e.dst, want)
}

// getsParts makes a call that should set a part for each rank but one.
func (e *exercise[E]) getsParts(call string, apart int, want func(rank int) []E, do func() error) {
	before := append(slices.Clone(e.parts), make([]groupcomm.Part[[]E], e.m.Size())...)
	e.returned(call, do())
	ranks := e.ranksBut(apart)
	e.m.equal(call+"'s number of parts", len(e.parts), len(ranks))
	for i, rank := range ranks {
		if e.parts[i].From != taskID(rank) {
			e.m.must(fmt.Errorf("%s: part %d is from %q", e.describe(call), i, e.parts[i].From))
		}
		e.arrived(call+" from "+taskID(rank), before[i].Value, e.parts[i].Value, want(rank))
	}
}

const nobody = -1

func (e *exercise[E]) ranksBut(apart int) (ranks []int) {
	for rank := range e.m.Size() {
		if rank != apart {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (e *exercise[E]) broadcast() {
	op, v := groupcomm.NewBroadcast(e.m.Group, "broadcast", e.codec, e.rooted...), e.inputs[e.root][:e.n]
	e.m.equal("the root", op.Root(), taskID(e.root))
	if e.isRoot() {
		input := e.lend(v)
		e.returned("Broadcast.Do", op.Do(e.ctx, &input))
		e.returned("Broadcast.Send", op.Send(e.ctx, e.lend(v)))
		return
	}
	e.gets("Broadcast.Do", v, func() error { return op.Do(e.ctx, &e.dst) })
	e.gets("Broadcast.Receive", v, func() error { return op.Receive(e.ctx, &e.dst) })
}

// total is the reduction over all ranks but one.
func (e *exercise[E]) total(apart int) []E {
	ranks := e.ranksBut(apart)
	total := slices.Clone(e.inputs[ranks[0]][:e.n])
	for _, rank := range ranks[1:] {
		e.combineAll(total, e.inputs[rank])
	}
	return total
}

func (e *exercise[E]) reduce() {
	g, v, total := e.m.Group, e.inputs[e.m.Rank()][:e.n], e.total(nobody)
	all := groupcomm.NewAllReduce(g, "allreduce", e.reducer)
	e.gets("AllReduce", total, func() error { return all.Do(e.ctx, &e.dst, e.lend(v)) })
	if e.builtIn {
		lo, hi := g.Shard(e.n)
		op := groupcomm.NewReduceScatter(g, "reduce-scatter", e.reducer)
		e.gets("ReduceScatter", total[lo:hi], func() error { return op.Do(e.ctx, &e.dst, e.lend(v)) })
	}

	op := groupcomm.NewReduce(g, "reduce", e.reducer, e.rooted...)
	if !e.isRoot() {
		e.returned("Reduce.Do", op.Do(e.ctx, nil, e.lend(v)))
		e.returned("Reduce.Send", op.Send(e.ctx, e.lend(v)))
		return
	}
	e.gets("Reduce.Do", total, func() error { return op.Do(e.ctx, &e.dst, e.lend(v)) })
	if g.Size() > 1 {
		e.gets("Reduce.Receive", e.total(e.root), func() error { return op.Receive(e.ctx, &e.dst) })
	}
}

func (e *exercise[E]) scan() {
	op, v := groupcomm.NewScan(e.m.Group, "scan", e.reducer), e.inputs[e.m.Rank()][:e.n]
	var below []E
	upTo := slices.Clone(e.inputs[0][:e.n])
	for _, next := range e.inputs[1 : e.m.Rank()+1] {
		below = slices.Clone(upTo)
		e.combineAll(upTo, next)
	}
	e.gets("Scan.Exclusive", below, func() error { return op.Exclusive(e.ctx, &e.dst, e.lend(v)) })
	e.gets("Scan.Do", upTo, func() error { return op.Do(e.ctx, &e.dst, e.lend(v)) })
}

func (e *exercise[E]) scatter() {
	op, items := groupcomm.NewScatter(e.m.Group, "scatter", e.codec, e.rooted...), e.inputs[e.root][:e.n]
	lo, hi := e.m.Shard(e.n)
	if e.isRoot() {
		e.gets("Scatter.Do", items[lo:hi], func() error { return op.Do(e.ctx, &e.dst, e.lend(items)) })
		if e.m.Size() > 1 {
			e.returned("Scatter.Send", op.Send(e.ctx, e.lend(items)))
		}
		return
	}
	e.gets("Scatter.Do", items[lo:hi], func() error { return op.Do(e.ctx, &e.dst, nil) })
	lo, hi = e.m.Shard(e.n, op.Root())
	e.gets("Scatter.Receive", items[lo:hi], func() error { return op.Receive(e.ctx, &e.dst) })
}

// uneven is what one rank sends to another: all, none or half of the length.
func (e *exercise[E]) uneven(from, to int) []E {
	return e.inputs[from][to:][:[]int{e.n, 0, e.n / 2, e.n}[(from+to)%4]]
}

func (e *exercise[E]) gather() {
	want := func(rank int) []E { return e.uneven(rank, 0) }
	v := want(e.m.Rank())
	all := groupcomm.NewAllGather(e.m.Group, "allgather", e.codec)
	e.getsParts("AllGather", nobody, want, func() error { return all.Do(e.ctx, &e.parts, e.lend(v)) })

	op := groupcomm.NewGather(e.m.Group, "gather", e.codec, e.rooted...)
	e.m.equal("the root", op.Root(), taskID(e.root))
	if e.isRoot() {
		e.getsParts("Gather.Do", nobody, want, func() error { return op.Do(e.ctx, &e.parts, e.lend(v)) })
		e.getsParts("Gather.Receive", e.root, want, func() error { return op.Receive(e.ctx, &e.parts) })
		return
	}
	e.returned("Gather.Do", op.Do(e.ctx, nil, e.lend(v)))
	e.returned("Gather.Send", op.Send(e.ctx, e.lend(v)))
}

func (e *exercise[E]) allToAll() {
	var byRank [][]E
	for to := range e.m.Size() {
		byRank = append(byRank, e.lend(e.uneven(e.m.Rank(), to)))
	}
	op, want := groupcomm.NewAllToAll(e.m.Group, "all-to-all", e.codec), func(from int) []E { return e.uneven(from, e.m.Rank()) }
	e.getsParts("AllToAll", nobody, want, func() error { return op.Do(e.ctx, &e.parts, byRank) })
}

func scalars(m *member) {
	scalar(m, wide)
	scalar(m, words)
}

func scalar[E comparable](m *member, k kind[E]) {
	total := func(apart int) (total E) {
		for rank := range m.Size() {
			if rank != apart {
				total = k.combine(total, k.item(rank, 1))
			}
		}
		return total
	}
	reducer, v := groupcomm.Scalar(k.reducer), k.item(m.Rank(), 1)
	m.eachWay(m.Size(), func(ctx context.Context, root int, o ...groupcomm.Option) {
		var all, alike, others E
		m.must(groupcomm.NewAllReduce(m.Group, "allreduce", reducer).Do(ctx, &all, v))
		m.equal("AllReduce of a scalar", all, total(nobody))
		op := groupcomm.NewReduce(m.Group, "reduce", reducer, o...)
		m.must(op.Do(ctx, &alike, v))
		if m.Rank() != root {
			m.must(op.Send(ctx, v))
			return
		}
		if m.Size() > 1 {
			m.must(op.Receive(ctx, &others))
		}
		m.equal("Reduce of a scalar, in both forms", []E{alike, others}, []E{total(nobody), total(root)})
	})
}
