package footprint

import "testing"

func TestOverlaps(t *testing.T) {
	s, m := make([]int32, 8), map[int]int{}
	for name, c := range map[string]struct {
		a, b Span
		want bool
	}{
		"the same":            {Of(s), Of(s), true},
		"one element shared":  {Of(s[:4]), Of(s[3:]), true},
		"side by side":        {Of(s[:4]), Of(s[4:]), false},
		"empty, within":       {Of(s), Of(s[3:3]), false},
		"nil":                 {Of([]int(nil)), Of([]int(nil)), false},
		"an element":          {At(&s[7]), Of(s), true},
		"a slice's variable":  {At(&s), Of(s), false},
		"a slice's referent":  {Referent(new(s[6:])), At(&s[7]), true},
		"past its length":     {Referent(new(s[:7])), At(&s[7]), false},
		"a pointer's":         {Referent(new(&s[2])), Of(s), true},
		"a map, copied":       {Referent(&m), Referent(new(m)), true},
		"another map":         {Referent(&m), Referent(&map[int]int{}), false},
		"nil maps":            {Referent(new(map[int]int)), Referent(new(map[int]int)), false},
		"nil pointers":        {Referent(new(*int)), Referent(new(*int)), false},
		"a number's referent": {Referent(&s[0]), Of(s), false},
	} {
		if c.a.Overlaps(Span{}, c.b) != c.want || c.b.Overlaps(c.a) != c.want || Collide([]Span{c.a, c.b}) != c.want {
			t.Errorf("%s: Overlaps, either way, and Collide should all be %t", name, c.want)
		}
	}
}

func TestCollide(t *testing.T) {
	s := make([]byte, 8)
	if Collide([]Span{Of(s[5:]), Of(s[:2]), Of(s[3:3]), Of(s[2:5])}) {
		t.Error("spans that tile a slice collide")
	}
	if !Collide([]Span{Of(s[6:7]), Of(s[1:1]), Of(s)}) {
		t.Error("an empty span hides a collision")
	}
}

func TestWalk(t *testing.T) {
	type layer struct{ bias []int }
	memory := make([]int, 7)
	state := struct {
		count   int
		slice   []int
		pointer *int
		nested  []*layer
		array   [2][]int
		boxed   any
		unset   *layer
	}{0, memory[0:1], &memory[1], []*layer{nil, {memory[2:3]}}, [2][]int{1: memory[3:4]}, layer{memory[4:5]}, nil}

	spans, whole := Walk(nil, &state)
	if !whole {
		t.Error("the walk says that it missed something")
	}
	if spans[0] != At(&state) {
		t.Error("the variable's own span is not the first")
	}
	for i := range memory {
		if got, want := At(&memory[i]).Overlaps(spans...), i < 5; got != want {
			t.Errorf("element %d is found: %t, want %t", i, got, want)
		}
	}
	if n := testing.AllocsPerRun(10, func() { spans, _ = Walk(spans[:0], &state) }); n > 0 {
		t.Errorf("a second walk allocates %v times", n)
	}
}

func TestWalkIsBounded(t *testing.T) {
	type node struct{ left, right *node }
	cycle := &node{}
	cycle.left, cycle.right = cycle, cycle
	for _, pointer := range []any{cycle, new(make([][]int, 100_000)), &map[int][]int{1: {1}}} {
		if spans, whole := Walk(nil, pointer); len(spans) > maxVisits || whole {
			t.Errorf("a %T has %d spans, which are said to be all: %t", pointer, len(spans), whole)
		}
	}
}

func TestRangesMissNothing(t *testing.T) {
	s := make([]byte, 100)
	var r Ranges
	for i := 0; i < len(s); i += 2 {
		r.Add(At(&s[i]))
	}
	for i := 0; i < len(s); i += 2 {
		if !r.Overlap(At(&s[i])) {
			t.Errorf("byte %d is not in the set", i)
		}
	}
	if r.Overlap(At(&s[1])) {
		t.Error("a byte between the first ranges is in the set")
	}
	if r.Reset(); r.Overlap(Of(s)) {
		t.Error("the set is not empty after Reset")
	}
}
