package disclosure

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/copse/copse/groupcomm/federated/table"
)

// A basis is orthonormal, and spans all that a coordinator can make of some columns: their
// linear combinations, plus a constant.
type basis struct {
	rows    int
	columns []int
	// vectors[0] is constant.
	vectors [][]float64
	// weights gives each vector as a combination of the table's standardised columns.
	weights [][]float64
	// family is equal for those of the table's columns that an exact linear relation joins.
	family []int
}

// newBasis uses the Gram-Schmidt process on columns that are not constant.
func newBasis(t *table.Table, columns []int, work *budget) *basis {
	width := len(t.Columns)
	b := &basis{
		rows: t.Rows, columns: columns, family: make([]int, width),
		vectors: [][]float64{slices.Repeat([]float64{1 / math.Sqrt(float64(t.Rows))}, t.Rows)},
		weights: [][]float64{make([]float64, width)},
	}
	for j := range b.family {
		b.family[j] = j
	}
	work.spend(t.Rows * len(columns) * len(columns))
	magnitudes := make([]float64, width)
	for _, j := range columns {
		vector, weights := make([]float64, t.Rows), make([]float64, width)
		copyColumn(vector, t, j)
		magnitudes[j], weights[j] = standardize(vector), 1
		left := b.removeSpanned(vector, weights)
		if left < 0.5 { // so much has cancelled that the rest is not quite orthogonal
			left = b.removeSpanned(vector, weights)
		}
		var rounding float64
		for i, w := range weights {
			rounding += 0x1p-52 * math.Abs(w) * magnitudes[i]
		}
		if floats.Norm(vector, math.Inf(1)) <= 16*rounding { // cell by cell, so that one row is not lost among many
			b.joinFamilies(weights)
			continue
		}
		floats.Scale(1/left, vector)
		floats.Scale(1/left, weights)
		b.vectors, b.weights = append(b.vectors, vector), append(b.weights, weights)
	}
	return b
}

// removeSpanned subtracts a vector's projection, and returns the norm of the rest.
func (b *basis) removeSpanned(vector, weights []float64) float64 {
	for i, other := range b.vectors {
		along := floats.Dot(vector, other)
		floats.AddScaled(vector, -along, other)
		floats.AddScaled(weights, -along, b.weights[i])
	}
	return norm(vector)
}

func (b *basis) joinFamilies(relation []float64) {
	columns := significant(relation, 1e-8)
	for _, j := range columns {
		from, to := b.family[j], b.family[columns[0]]
		for i := range b.family {
			if b.family[i] == from {
				b.family[i] = to
			}
		}
	}
}

// significant returns the places of the weights that are at least that share of the largest.
func significant(weights []float64, share float64) (places []int) {
	largest := floats.Norm(weights, math.Inf(1))
	for i, w := range weights {
		if math.Abs(w) >= share*largest {
			places = append(places, i)
		}
	}
	return places
}

func norm(x []float64) float64 { return math.Sqrt(floats.Dot(x, x)) }

// coordinates returns a row's cell in each vector.
func (b *basis) coordinates(row int) []float64 {
	coordinates := make([]float64, len(b.vectors))
	for i, vector := range b.vectors {
		coordinates[i] = vector[row]
	}
	return coordinates
}

// combine returns the sum of the vectors, each times its factor.
func combine(vectors [][]float64, factors []float64) []float64 {
	sum := make([]float64, len(vectors[0]))
	for i, vector := range vectors {
		floats.AddScaled(sum, factors[i], vector)
	}
	return sum
}

// leverages returns, for each row, the largest share that it has in any combination's sum of squares.
func (b *basis) leverages() []float64 {
	leverages := make([]float64, b.rows)
	for _, vector := range b.vectors {
		for i, x := range vector {
			leverages[i] += x * x
		}
	}
	return leverages
}
