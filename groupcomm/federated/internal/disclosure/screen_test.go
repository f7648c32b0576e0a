package disclosure

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/copse/copse/groupcomm/federated/table"
)

const minRows = 5

type rowMaker = func(i int, r *rand.Rand) []float64

// generate returns a table whose columns are a, b, c and so on.
func generate(rows int, seed uint64, row rowMaker) *table.Table {
	t, random := &table.Table{Rows: rows}, rand.New(rand.NewPCG(seed, 1))
	for i := range rows {
		t.Cells = append(t.Cells, row(i, random)...)
	}
	for j := range len(t.Cells) / rows {
		t.Columns = append(t.Columns, table.Column{Name: string(rune('a' + j))})
	}
	return t
}

func when(condition bool, then, otherwise float64) float64 {
	if condition {
		return then
	}
	return otherwise
}

func bit(condition bool) float64 { return when(condition, 1, 0) }

func normals(n int, r *rand.Rand) []float64 {
	x := make([]float64, n)
	for i := range x {
		x[i] = r.NormFloat64()
	}
	return x
}

func withheld(v *Verdict) (names string) {
	for _, f := range v.Withheld {
		names += f.Column
	}
	return names
}

func allColumns(t *table.Table) (columns []int) {
	for j := range t.Columns {
		columns = append(columns, j)
	}
	return columns
}

var codings = [][2]float64{{0, 1}, {1, 0}, {1, 2}, {-1, 1}, {3.5, 7}, {0.1, 0.3}, {1e9, 1e9 + 1}, {0, 1e-200}, {-1e150, 1e150}}

func TestARareValueIsWithheldUnderAnyCoding(t *testing.T) {
	for _, code := range codings {
		for rare := range minRows + 2 {
			data := generate(38, 1, func(i int, _ *rand.Rand) []float64 {
				return []float64{float64(i), when(i*7%38 < rare, code[1], code[0])}
			})
			v, isRare := Screen(data, minRows), rare > 0 && rare < minRows
			if err := v.Check([]int{0, 1}); (err != nil) != isRare || v.Check([]int{0}) != nil {
				t.Errorf("%d rows of %v: got %v", rare, code, err)
			}
			if err := Screen(data, 1).Check([]int{0, 1}); err != nil {
				t.Errorf("with a minimum of one row: %v", err)
			}
		}
	}
}

// Each table is made with a number of rows that stand out.
var standingOut = map[string]struct {
	withheld string
	row      func(out bool, i int, r *rand.Rand) []float64
}{
	"different values in a constant column": {"a", func(out bool, _ int, r *rand.Rand) []float64 { return []float64{when(out, 3+r.Float64(), 36.6)} }},
	"a third value":                         {"a", func(out bool, i int, _ *rand.Rand) []float64 { return []float64{when(out, 1, float64(i%2*2))} }},
	"a nearly constant column":              {"a", func(out bool, _ int, r *rand.Rand) []float64 { return []float64{when(out, 7, 3.5) + r.Float64()/1e3} }},
	"outliers on both sides": {"a", func(out bool, i int, r *rand.Rand) []float64 {
		return []float64{when(out, float64(i%2*2-1)*9999, float64(r.IntN(60)))}
	}},
	"an imputed mean": {"a", func(out bool, _ int, r *rand.Rand) []float64 {
		return []float64{when(out, 48.5181, float64(20+r.IntN(60)))}
	}},
	"a corrected copy": {"a", func(out bool, _ int, r *rand.Rand) []float64 {
		x := r.NormFloat64()
		return []float64{x, 2.2*x + 32 + bit(out)/1e3}
	}},
	"a corrected time": {"a", func(out bool, _ int, r *rand.Rand) []float64 {
		x := 1.7e12 + float64(r.IntN(1e8))
		return []float64{x, x + bit(out)}
	}},
	"a wrong total": {"a", func(out bool, i int, r *rand.Rand) []float64 {
		x := normals(3, r)
		return append(x, x[0]+x[1]+x[2]+when(out, float64(1-i%2*2), 0)+r.NormFloat64()/1e5)
	}},
	"a rare reference level": {"a", func(out bool, i int, _ *rand.Rand) []float64 {
		return []float64{bit(!out && i%3 == 0), bit(!out && i%3 == 1), bit(!out && i%3 == 2)}
	}},
}

func TestAFewRowsThatStandOut(t *testing.T) {
	for name, tc := range standingOut {
		for _, minimum := range []int{3, minRows, 12} {
			for _, few := range []int{0, 1, minimum - 1, minimum} {
				isOut := func(i int) bool { return i*37%120 < few }
				data := generate(120, 2, func(i int, r *rand.Rand) []float64 { return append(tc.row(isOut(i), i, r), normals(4, r)...) })
				v, want := Screen(data, minimum), tc.withheld
				if few == 0 || few == minimum {
					want = ""
				}
				if got := withheld(v); got != want || want != "" && !isOut(v.Withheld[0].Row-1) {
					t.Errorf("%s in %d rows, with a minimum of %d: got %+v, want %q", name, few, minimum, v.Withheld, want)
				}
				if err := v.Check(allColumns(data)[len(want):]); err != nil {
					t.Errorf("%s in %d rows, with a minimum of %d: the other columns give %v", name, few, minimum, err)
				}
			}
		}
	}
}

func TestARareCellOfTwoColumns(t *testing.T) {
	for n, code := range codings {
		other := codings[(n+1)%len(codings)]
		for cell := range 4 {
			for rare := range minRows + 1 {
				data := generate(60+rare, 3, func(i int, r *rand.Rand) []float64 {
					own := (cell + 1 + i%3) % 4
					if i >= 60 {
						own = cell
					}
					return []float64{code[own%2], r.NormFloat64(), other[own/2]}
				})
				v := Screen(data, minRows)
				if err := v.Check([]int{0, 1, 2}); (err != nil) != (rare > 0 && rare < minRows) || err != nil && !strings.Contains(err.Error(), `either "a" or "c"`) {
					t.Errorf("%d rows in cell %d of %v and %v: got %v", rare, cell, code, other, err)
				}
				if v.Check([]int{0, 1}) != nil || v.Check([]int{1, 2}) != nil {
					t.Errorf("%d rows in cell %d of %v and %v: one of the columns is refused by itself", rare, cell, code, other)
				}
			}
		}
	}
}

// In each table, row 0 alone has both the last column and something that follows from the others.
func TestARareCellThatFollowsFromOtherColumns(t *testing.T) {
	for name, row := range map[string]rowMaker{
		"a reference level": func(i int, _ *rand.Rand) []float64 { return []float64{bit(i%3 == 1), bit(i%3 == 2)} },
		"a dose":            func(i int, r *rand.Rand) []float64 { return []float64{when(i%3 == 0, 1+r.Float64(), 0)} },
		"a part of a total": func(i int, r *rand.Rand) []float64 {
			x := r.NormFloat64()
			return []float64{x, x + 3*bit(i%3 == 0), bit(i%3 == 0)}
		},
	} {
		data := generate(90, 4, func(i int, r *rand.Rand) []float64 { return append(row(i, r), bit(i == 0 || i%3 > 0 && i%2 == 0)) })
		v, last := Screen(data, minRows), len(data.Columns)-1
		for j := range last {
			if v.Check([]int{j, last}) == nil {
				t.Errorf("%s: column %d may meet the last", name, j)
			}
		}
		if err := v.Check(allColumns(data)[:last]); err != nil {
			t.Errorf("%s: without the last column: %v", name, err)
		}
	}
}

func TestATableNeedsTwoRowsForEachColumn(t *testing.T) {
	for rows, refused := range map[int]bool{7: true, 21: true, 22: false} {
		v := Screen(generate(rows, 5, func(_ int, r *rand.Rand) []float64 { return normals(11, r) }), minRows)
		if err := v.Check([]int{0}); (err != nil) != refused {
			t.Errorf("%d rows: got %v", rows, err)
		}
	}
}

func TestOrdinaryTablesAreServed(t *testing.T) {
	for seed := range uint64(40) {
		data := generate(150+10*int(seed), seed, func(i int, r *rand.Rand) []float64 {
			x, level := normals(6, r), r.IntN(3)
			return append(x, float64(i), math.Exp(r.NormFloat64()), math.Round(270+40*x[0])/10, 0.3*x[1]+x[2], 0.1,
				float64(r.IntN(5)), float64(r.IntN(2)), bit(level == 0), bit(level == 1), bit(level == 2))
		})
		if err := Screen(data, minRows).Check(allColumns(data)); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestASearchThatRunsOutOfWorkFindsNoVerdict(t *testing.T) {
	data := generate(40, 6, func(_ int, r *rand.Rand) []float64 { return normals(20, r) })
	v := &Verdict{table: data, minRows: minRows}
	if _, err := v.withholdCombinations(allColumns(data), new(budget(20_000))); err == nil {
		t.Error("a table passed unchecked")
	}
}

// rankWithout is that of a constant and some columns, in the rows whose bits are clear.
func rankWithout(t *table.Table, columns []int, removed uint) int {
	x := mat.NewDense(t.Rows, 1+len(columns), nil)
	for i := range t.Rows {
		if removed>>i&1 == 0 {
			x.Set(i, 0, 1)
			for to, from := range columns {
				x.Set(i, 1+to, t.Cells[i*len(t.Columns)+from])
			}
		}
	}
	var svd mat.SVD
	svd.Factorize(x, mat.SVDNone)
	return svd.Rank(1e-10)
}

// The naive twin removes every small set of rows, and sees whether the rank falls.
func TestTheSearchAgreesWithTryingAllSets(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(150) {
		data := generate(9+int(seed%3), seed, func(_ int, r *rand.Rand) []float64 {
			return []float64{float64(r.IntN(3)), float64(r.IntN(4)), float64(r.IntN(2 + int(seed%9)))}
		})
		columns, most := allColumns(data), 1+int(seed%exhaustiveRows)
		rank, want := rankWithout(data, columns, 0), false
		for removed := uint(1); removed < 1<<data.Rows && !want; removed++ {
			want = bits.OnesCount(removed) == most && rankWithout(data, columns, removed) < rank
		}
		work := newBudget(data.Rows, len(columns))
		if got := newBasis(data, columns, work).findRareRows(most, work); (got != nil) != want {
			t.Errorf("seed %d: got the rows %v, and a set of %d exists: %v", seed, got, most, want)
		}
		outcomes[want]++
	}
	if outcomes[true] < 15 || outcomes[false] < 15 {
		t.Errorf("the tables are too much alike: %v", outcomes)
	}
}

func TestOverlap(t *testing.T) {
	person := func(i int) []float64 {
		r := rand.New(rand.NewPCG(uint64(i), 7))
		return []float64{float64(r.IntN(60)), r.NormFloat64()}
	}
	numbered := func(from, to int) *table.Table {
		return generate(to-from, 0, func(i int, _ *rand.Rand) []float64 { return append(person(from+i), float64(i)) })
	}
	categories := func(rows int, seed uint64) *table.Table {
		return generate(rows, seed, func(_ int, r *rand.Rand) []float64 { return []float64{float64(r.IntN(3)), float64(r.IntN(3))} })
	}
	renamed := func(t *table.Table, names ...string) *table.Table {
		for j, name := range names {
			t.Columns[j].Name = name
		}
		return t
	}
	edited, reversed := numbered(0, 50), numbered(0, 50)
	edited.Cells[4]++
	slices.Reverse(reversed.Cells)
	for n, tc := range []struct {
		a, b *table.Table
		want bool
	}{
		{numbered(0, 50), numbered(0, 51), true},
		{numbered(0, 50), numbered(1, 50), true},
		{numbered(0, 50), numbered(10, 30), true},
		{numbered(0, 50), edited, true},
		{numbered(0, 50), renamed(reversed, "C", "B", "A"), true},
		{numbered(0, 50), renamed(numbered(0, 49), "V1", "V2", "V3"), true},
		{numbered(0, 50), renamed(numbered(0, 50), "other"), true},
		{numbered(0, 50), numbered(50, 100), false},
		{numbered(0, 50), renamed(numbered(50, 100), "x", "y"), false},
		{categories(200, 1), categories(203, 1), true},
		{categories(200, 1), categories(200, 2), false},
	} {
		a, b := &Rows{Table: tc.a}, &Rows{Table: tc.b}
		if got := fmt.Sprint(a.Overlaps(b, minRows), b.Overlaps(a, minRows), a.Equal(b)); got != fmt.Sprint(tc.want, tc.want, false) {
			t.Errorf("pair %d: got %s, want %v", n, got, tc.want)
		}
	}
}
