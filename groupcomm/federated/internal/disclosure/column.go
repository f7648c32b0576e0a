package disclosure

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// countableValues is the most values whose counts follow from a column's length, sum and
// sum of squares.
const countableValues = 3

// columnTolerance is the share of a column's variance below which the other rows hide nothing:
// the column's products then give the dominant rows' cells to a tenth of a deviation.
const columnTolerance = 0.01

// A value is one that a column has.
type value struct {
	x               float64
	count, firstRow int
}

// fewValues returns a column's values, or nil if there are more than countableValues.
func fewValues(cells []float64) (values []value) {
	for row, x := range cells {
		at := slices.IndexFunc(values, func(v value) bool { return v.x == x })
		switch {
		case at >= 0:
			values[at].count++
		case len(values) == countableValues:
			return nil
		default:
			values = append(values, value{x, 1, row})
		}
	}
	return values
}

// findRareValue returns a row if fewer than minRows have one of a column's few values, or
// make up all or nearly all of its variance. The column is not constant.
func findRareValue(cells []float64, values []value, minRows int) (row int, found bool) {
	for _, v := range values {
		if v.count < minRows {
			return v.firstRow, true
		}
	}
	n := len(cells)
	scaled := slices.Clone(cells)
	standardize(scaled)
	for i, x := range scaled {
		if math.Abs(x) > math.Abs(scaled[row]) {
			row = i
		}
	}
	// One row is equal to itself, so it takes two to make a common value.
	few := min(minRows-1, n-2)
	if float64(few*n)/float64(n-few)*scaled[row]*scaled[row] < 1-2*columnTolerance {
		return 0, false // not even so many rows like the farthest would dominate, which spares the sort
	}
	slices.Sort(scaled)
	for low := range few + 1 {
		if scaled[low] == scaled[low+n-few-1] {
			return row, true
		}
	}
	few = min(few, mostDominantRows(n, 2))
	return row, few > 0 && leastSpread(scaled, n-few) < columnTolerance
}

// findRareDigits returns a row if fewer than minRows lie off the grid of a column's other
// values, and one of them by three decimals or more, as an imputed mean does among whole
// numbers. The last digits of the column's products would give that row's cells.
func findRareDigits(cells []float64, minRows int) (row int, found bool) {
	const twoMoreDecimals = 100
	if len(cells) < 2*minRows {
		return 0, false
	}
	for _, perUnit := range []float64{1, 10, 100} {
		var off []int
		for i := 0; i < len(cells) && len(off) < minRows; i++ {
			if !isWhole(cells[i] * perUnit) {
				off = append(off, i)
			}
		}
		at := slices.IndexFunc(off, func(i int) bool { return !isWhole(cells[i] * perUnit * twoMoreDecimals) })
		if len(off) < minRows && at >= 0 {
			return off[at], true
		}
	}
	return 0, false
}

// isWhole allows for the rounding of a decimal to binary.
func isWhole(x float64) bool { return math.Abs(x-math.Round(x)) <= 1e-14*math.Abs(x) }

// mostDominantRows returns how many rows can be said to dominate so many dimensions. With more
// set aside, the few that remain could lie close together by chance.
func mostDominantRows(rows, dimensions int) int {
	const spareRows = 5
	return (rows - dimensions - spareRows) / 2
}

// leastSpread returns the least sum of squared deviations of any n of the sorted cells.
func leastSpread(sorted []float64, n int) float64 {
	var sum, squares float64
	least := math.Inf(1)
	for i, x := range sorted {
		sum, squares = sum+x, squares+x*x
		if i >= n {
			dropped := sorted[i-n]
			sum, squares = sum-dropped, squares-dropped*dropped
		}
		if i >= n-1 {
			least = min(least, squares-sum*sum/float64(n))
		}
	}
	return least
}

// standardize gives cells that are not all equal the mean 0 and the norm 1. It returns a bound
// on their former magnitudes in the new unit, which says how large their rounding errors may be.
func standardize(cells []float64) (magnitude float64) {
	// Dividing by a power of two is exact, and keeps the squares of tiny numbers above 0.
	_, exponent := math.Frexp(max(slices.Max(cells), -slices.Min(cells)))
	for i, x := range cells {
		cells[i] = math.Ldexp(x, -exponent)
	}
	for range 2 { // the second pass removes the first one's rounding error
		floats.AddConst(-stat.Mean(cells, nil), cells)
	}
	length := norm(cells)
	for i := range cells {
		cells[i] /= length
	}
	return 1 / length
}
