package algebra

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// A summary is all that aggregates know of a matrix X.
type summary struct {
	sums *mat.Dense
	// The means are center + rest. Apart, they keep the digits that a column such
	// as a year's cube has beyond its large and uninteresting mean.
	center, rest *mat.Dense
	// triangleᵀ·triangle is XᵀX of the centred columns. Unlike that product, it does not
	// square their condition number.
	triangle *mat.Dense
}

// blockRows keeps a block in cache, and sums short.
const blockRows = 512

func summarize(x *mat.Dense) summary {
	rows, cols := x.Dims()
	sums, center, rest := make([]float64, cols), make([]float64, cols), make([]float64, cols)
	step := max(blockRows, 2*cols)
	for lo := 0; lo < rows; lo += step {
		floats.Add(sums, Fold(x.Slice(lo, min(lo+step, rows), 0, cols).(*mat.Dense), add).RawRowView(0))
	}
	floats.ScaleTo(center, 1/float64(rows), sums)
	// rest is the rounding error of center, which would otherwise look like spread in a constant column.
	centred := make([]float64, cols)
	for i := range rows {
		floats.Add(rest, floats.SubTo(centred, x.RawRowView(i), center))
	}
	floats.Scale(1/float64(rows), rest)

	// Each block is factorised below the triangle of those before it.
	work := mat.NewDense(cols+min(step, rows), cols, nil)
	for lo := 0; lo < rows; lo += step {
		n := min(step, rows-lo)
		for i := range n {
			floats.Sub(floats.SubTo(work.RawRowView(cols+i), x.RawRowView(lo+i), center), rest)
		}
		Triangulate(work.Slice(0, cols+n, 0, cols).(*mat.Dense))
	}
	return summary{Row(sums), Row(center), Row(rest), mat.DenseCopyOf(work.Slice(0, cols, 0, cols))}
}

func add(a, b float64) float64 { return a + b }

// canonical returns a root of rᵀr that depends on that product alone. The triangle
// itself does not: where a column repeats earlier ones, rounding errors decide which
// rows of the data make up its row.
func canonical(r *mat.Dense) *mat.Dense {
	_, n := r.Dims()
	norms := make([]float64, n)
	for j := range norms {
		norms[j] = mat.Norm(r.ColView(j), 2)
	}
	var unit, v mat.Dense
	unit.Apply(func(_, j int, x float64) float64 { return x / max(norms[j], math.SmallestNonzeroFloat64) }, r)
	root := mat.NewDense(n, n, nil)
	var svd mat.SVD
	if !Finite(&unit) || !svd.Factorize(&unit, mat.SVDThinV) {
		root.Apply(func(int, int, float64) float64 { return math.NaN() }, root)
		return root
	}
	svd.VTo(&v)
	root.Mul(ScaleColumns(&v, svd.Values(nil)), ScaleColumns(v.T(), norms))
	return root
}

// root returns a root of XᵀX of some centred columns, with zeros in the others. Every cell
// of a root of all columns would tell something of those that were left out.
func (b *base) root(columns []int) *mat.Dense {
	if b.lastRoot != nil && slices.Equal(columns, b.lastColumns) {
		return b.lastRoot
	}
	triangle := b.summary().triangle
	_, cols := triangle.Dims()
	root := mat.NewDense(max(len(columns), 1), cols, nil)
	if len(columns) > 0 {
		chosen := mat.NewDense(cols, len(columns), nil)
		for to, from := range columns {
			chosen.SetCol(to, mat.Col(nil, from, triangle))
		}
		narrow := canonical(chosen)
		for from, to := range columns {
			root.SetCol(to, mat.Col(nil, from, narrow))
		}
	}
	b.lastColumns, b.lastRoot = columns, root
	return root
}

// Sums returns a row with each column's sum.
func (v *View) Sums() *View {
	rows, _ := v.Dims()
	sums := v.transform(v.base.summary().sums)
	floats.AddScaled(sums.RawRowView(0), float64(rows), v.offset)
	return Of(sums)
}

func (v *View) means() *mat.Dense {
	s := v.base.summary()
	means := v.transform(s.center)
	means.Add(means, Row(v.offset))
	means.Add(means, v.transform(s.rest))
	return means
}

// Moments returns the columns' means, above a root of XᵀX of the centred columns.
func (v *View) Moments() *View {
	var moments mat.Dense
	moments.Stack(v.means(), v.transform(v.base.root(UsedColumns(v))))
	return Of(&moments)
}

// Cross returns vᵀ·w.
func (v *View) Cross(w *View) *View {
	if v.base != w.base {
		return Of(product(v.Cells().T(), w.Cells()))
	}
	rows, _ := v.Dims()
	root := v.base.root(UsedColumns(v, w))
	cross := product(v.means().T(), w.means())
	cross.Scale(float64(rows), cross)
	cross.Add(cross, product(v.transform(root).T(), w.transform(root)))
	return Of(cross)
}
