// Package algebra holds a site's matrices, and computes with them.
//
// A linear function of a matrix is never worked out row by row. It is kept as a view:
// the matrix and the function. Sums and products of views come from a summary of the
// matrix, its column sums and a root of its XᵀX, and so can tell no more than those do.
// Row by row they could: adding and subtracting 1e16, or scaling down until most cells
// underflow, rounds a column into a mask that singles out a row.
//
// Views also spare copies, and make all but the first aggregate independent of the rows.
//
// As in gonum, operands whose shapes do not fit cause a panic with a [mat.Error]. No
// value of a cell does.
package algebra

import (
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// A base is a matrix that views are of. It is not safe for concurrent use.
type base struct {
	cells   *mat.Dense
	summary func() summary
	// lastRoot is the latest result of root, for lastColumns.
	lastRoot    *mat.Dense
	lastColumns []int
}

// A View is the matrix base·linear + offset. It never changes.
type View struct {
	base *base
	// linear is nil for the identity.
	linear *mat.Dense
	offset []float64
	// Cells returns the matrix, which the caller must not change.
	Cells func() *mat.Dense
}

// Of returns a view of cells, which must not change afterwards.
func Of(cells *mat.Dense) *View {
	_, cols := cells.Dims()
	b := &base{cells: cells, summary: sync.OnceValue(func() summary { return summarize(cells) })}
	return &View{base: b, offset: make([]float64, cols), Cells: func() *mat.Dense { return cells }}
}

func (b *base) view(linear *mat.Dense, offset []float64) *View {
	return &View{base: b, linear: linear, offset: offset, Cells: sync.OnceValue(func() *mat.Dense {
		cells := product(b.cells, linear)
		for i := range cells.RawMatrix().Rows {
			floats.Add(cells.RawRowView(i), offset)
		}
		return cells
	})}
}

func product(a, b mat.Matrix) *mat.Dense {
	var p mat.Dense
	p.Mul(a, b)
	return &p
}

// Row returns a matrix of one row.
func Row(cells []float64) *mat.Dense { return mat.NewDense(1, len(cells), cells) }

// Dims returns the numbers of rows and columns.
func (v *View) Dims() (rows, cols int) { return v.base.cells.RawMatrix().Rows, len(v.offset) }

// UsedColumns returns, in order, the columns of their common base on which any of the views
// depends. Their aggregates tell nothing of the other columns.
func UsedColumns(views ...*View) (columns []int) {
	for j := range views[0].base.cells.RawMatrix().Cols {
		uses := func(v *View) bool {
			return v.linear == nil || slices.ContainsFunc(v.linear.RawRowView(j), func(x float64) bool { return x != 0 })
		}
		if slices.ContainsFunc(views, uses) {
			columns = append(columns, j)
		}
	}
	return columns
}

// transform returns m·linear, in memory of its own.
func (v *View) transform(m *mat.Dense) *mat.Dense {
	if v.linear == nil {
		return mat.DenseCopyOf(m)
	}
	return product(m, v.linear)
}

func (v *View) coefficients() *mat.Dense {
	if v.linear != nil {
		return v.linear
	}
	identity := mat.NewDense(len(v.offset), len(v.offset), nil)
	for i := range v.offset {
		identity.Set(i, i, 1)
	}
	return identity
}

// Times returns v·m.
func (v *View) Times(m mat.Matrix) *View {
	return v.base.view(product(v.coefficients(), m), product(Row(v.offset), m).RawRowView(0))
}

// Select returns the columns with these indices.
func (v *View) Select(columns []int) *View {
	choice := mat.NewDense(len(v.offset), len(columns), nil)
	for to, from := range columns {
		choice.Set(from, to, 1)
	}
	return v.Times(choice)
}

// Scale multiplies each column by a number.
func (v *View) Scale(by []float64) *View {
	return v.base.view(ScaleColumns(v.coefficients(), by), ScaleColumns(Row(v.offset), by).RawRowView(0))
}

// Shift adds a number to each column.
func (v *View) Shift(by []float64) *View {
	if len(by) != len(v.offset) {
		panic(mat.ErrShape)
	}
	return v.base.view(v.coefficients(), floats.AddTo(make([]float64, len(by)), v.offset, by))
}

// Plus returns v + sign·w. If w has one column, that serves for all of v's.
func (v *View) Plus(sign float64, w *View) *View {
	add := func(a, b float64) float64 { return a + sign*b }
	if v.base != w.base {
		return v.Combine(w, add)
	}
	return v.base.view(combine(v.coefficients(), w.coefficients(), add), combine(Row(v.offset), Row(w.offset), add).RawRowView(0))
}

// Combine applies f cell by cell. If w has one column, that serves for all of v's.
func (v *View) Combine(w *View, f func(a, b float64) float64) *View {
	return Of(combine(v.Cells(), w.Cells(), f))
}

func combine(a, b *mat.Dense, f func(a, b float64) float64) *mat.Dense {
	rows, cols := a.Dims()
	bRows, bCols := b.Dims()
	if bRows != rows || bCols != cols && bCols != 1 {
		panic(mat.ErrShape)
	}
	var result mat.Dense
	result.Apply(func(i, j int, x float64) float64 { return f(x, b.At(i, min(j, bCols-1))) }, a)
	return &result
}

// Fold reduces each column to one cell with f.
func (v *View) Fold(f func(a, b float64) float64) *View { return Of(Fold(v.Cells(), f)) }

// Fold reduces each column of m to one cell with f.
func Fold(m *mat.Dense, f func(a, b float64) float64) *mat.Dense {
	folded := mat.Row(nil, 0, m)
	for i := 1; i < m.RawMatrix().Rows; i++ {
		for j, x := range m.RawRowView(i) {
			folded[j] = f(folded[j], x)
		}
	}
	return Row(folded)
}

// Head returns the first n rows, or all if there are fewer.
func (v *View) Head(n int) *View {
	rows, cols := v.Dims()
	return Of(mat.DenseCopyOf(v.Cells().Slice(0, min(n, rows), 0, cols)))
}
