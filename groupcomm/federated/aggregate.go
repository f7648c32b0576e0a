package federated

import (
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/copse/copse/groupcomm/federated/internal/algebra"
)

// Sum returns each column's sum.
func (m *Matrix) Sum(ctx context.Context) ([]float64, error) { return m.fold(ctx, "sum", add) }

// Mean returns each column's mean.
func (m *Matrix) Mean(ctx context.Context) ([]float64, error) {
	means, err := m.Sum(ctx)
	rows, _ := m.Dims()
	for j := range means {
		means[j] /= float64(rows)
	}
	return means, err
}

// Min returns each column's minimum. That is a cell, and so no aggregate.
func (m *Matrix) Min(ctx context.Context) ([]float64, error) { return m.fold(ctx, "min", math.Min) }

// Max is like [Matrix.Min].
func (m *Matrix) Max(ctx context.Context) ([]float64, error) { return m.fold(ctx, "max", math.Max) }

// Gram returns XᵀX.
func (m *Matrix) Gram(ctx context.Context) (*mat.Dense, error) { return m.Cross(ctx, m) }

// Cross returns XᵀY, for a matrix Y from the same sources. So v.Cross(ctx, x) is vᵀX, which
// is an aggregate if v was made from x, and not if it is from [Matrix.Spread].
func (m *Matrix) Cross(ctx context.Context, y *Matrix) (*mat.Dense, error) {
	return m.reduce(ctx, Request{Kind: Execute, Name: "cross"}, len(m.columns), len(y.columns), add, y)
}

// Call calls a function of the sites on each part of m and the others, and returns the sum
// of the results, which must have the given shape.
func (m *Matrix) Call(ctx context.Context, function string, argument *mat.Dense, rows, cols int, others ...*Matrix) (*mat.Dense, error) {
	return m.reduce(ctx, Request{Kind: Call, Name: function, Value: argument}, rows, cols, add, others...)
}

// Head returns the first n rows, which only sites with no privacy give.
func (m *Matrix) Head(ctx context.Context, n int) (*mat.Dense, error) {
	rows, cols := m.Dims()
	if n < 1 || n > rows {
		return nil, fmt.Errorf("%d rows are wanted, and there are %d", n, rows)
	}
	// No site is asked for a row that is not needed.
	needed := &Matrix{analysis: m.analysis}
	for left := n; left > 0; {
		p := m.parts[len(needed.parts)]
		p.rows = min(p.rows, left)
		needed.parts, left = append(needed.parts, p), left-p.rows
	}
	values, err := needed.fetch(ctx, func(_ int, p part) Request {
		return Request{Kind: Execute, Name: "head", Inputs: []ID{p.id}, Value: row([]float64{float64(p.rows)})}
	})
	if err != nil {
		return nil, err
	}
	var cells []float64
	for i, p := range needed.parts {
		if err := p.checkShape(values[i], p.rows, cols); err != nil {
			return nil, err
		}
		cells = append(cells, values[i].RawMatrix().Data...)
	}
	return mat.NewDense(n, cols, cells), nil
}

var errOverflow = errors.New("the numbers are so large that their sums or squares overflow; scale them down")

// fetch returns the result of a request for each part, and keeps none at the sites.
func (m *Matrix) fetch(ctx context.Context, requestFor func(i int, p part) Request) ([]*mat.Dense, error) {
	results, err := m.each(ctx, func(i int, p part) []Request {
		return []Request{requestFor(i, p), {Kind: Get, ID: Scratch}, {Kind: Clear, Inputs: []ID{Scratch}}}
	})
	if err != nil {
		return nil, err
	}
	values := make([]*mat.Dense, len(results))
	for i, r := range results {
		values[i] = r[1].Value
		if !algebra.Finite(values[i]) {
			return nil, fmt.Errorf("%s: %w", m.parts[i].Source, errOverflow)
		}
	}
	return values, nil
}

// fetchAll is fetch with one request for all parts, whose inputs are m and the others.
func (m *Matrix) fetchAll(ctx context.Context, r Request, others ...*Matrix) ([]*mat.Dense, error) {
	inputs, err := m.inputIDs(others)
	if err != nil {
		return nil, err
	}
	return m.fetch(ctx, func(i int, _ part) Request {
		r.Inputs = inputs[i]
		return r
	})
}

func (p part) checkShape(value *mat.Dense, rows, cols int) error {
	if r, c := value.Dims(); r != rows || c != cols {
		return fmt.Errorf("site %s answered with %d×%d values in place of %d×%d", p.Site, r, c, rows, cols)
	}
	return nil
}

func add(a, b float64) float64 { return a + b }

// reduce combines the parts' results cell by cell, in the order of the sources.
func (m *Matrix) reduce(ctx context.Context, r Request, rows, cols int, f func(a, b float64) float64, others ...*Matrix) (*mat.Dense, error) {
	values, err := m.fetchAll(ctx, r, others...)
	if err != nil {
		return nil, err
	}
	result := values[0]
	for i, value := range values {
		if err := m.parts[i].checkShape(value, rows, cols); err != nil {
			return nil, err
		}
		if i > 0 {
			result.Apply(func(i, j int, x float64) float64 { return f(x, value.At(i, j)) }, result)
		}
	}
	if !algebra.Finite(result) {
		return nil, errOverflow
	}
	return result, nil
}

func (m *Matrix) fold(ctx context.Context, name string, f func(a, b float64) float64) ([]float64, error) {
	folded, err := m.reduce(ctx, Request{Kind: Execute, Name: name}, 1, len(m.columns), f)
	if err != nil {
		return nil, err
	}
	return folded.RawRowView(0), nil
}
