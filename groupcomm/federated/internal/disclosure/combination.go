package disclosure

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// If a combination of columns is 0 in all rows but one, its product with the table is that
// row. Two columns that differ in one row make one, and so does a total with one mistake.

const (
	// combinationTolerance is like columnTolerance. It is less since a table of many columns
	// has so many combinations that an ordinary outlier dominates one of them.
	combinationTolerance = 1e-4
	roundingTolerance    = 1e-10

	// exhaustiveRows is the size of the largest sets of rows that are all tried. The work
	// grows exponentially with it.
	exhaustiveRows = 4
)

// A budget bounds the search, in multiplications.
type budget int64

func newBudget(rows, columns int) *budget {
	const base, passes = 4e9, 30
	return new(budget(base + passes*int64(rows)*int64(columns)*int64(columns)))
}

func (b *budget) spend(work int) { *b -= budget(work) }
func (b *budget) spent() bool    { return *b < 0 }

// findRareRows returns at most so many rows outside which some combination is 0, or nearly.
// It returns nil if it finds none.
func (b *basis) findRareRows(most int, work *budget) []int {
	// Any rows fit some relation if they are fewer than the dimensions, so that tells nothing.
	most = min(most, b.rows-len(b.vectors))
	leverages := b.leverages()
	for size := 1; size <= min(most, exhaustiveRows); size++ {
		s := search{basis: b, work: work, tolerance: b.tolerance(size), tried: make([]bool, b.rows)}
		if rows := s.find(leverages, nil, size); rows != nil {
			return rows
		}
	}
	for _, size := range slices.Compact([]int{min(most, mostDominantRows(b.rows, len(b.vectors))), most}) {
		if size <= exhaustiveRows {
			continue
		}
		if rows := b.concentrate(leverages, size); rows != nil {
			return rows
		}
	}
	return nil
}

func (b *basis) tolerance(size int) float64 {
	if size > mostDominantRows(b.rows, len(b.vectors)) {
		return roundingTolerance
	}
	return combinationTolerance
}

// A search removes one row after another, until some row has a leverage of 1 among the rest.
type search struct {
	*basis
	work      *budget
	tolerance float64
	// tried marks the rows that are removed, or are known to be in no set with those that are.
	tried []bool
}

// slack loosens the search's bounds, which are exact for a combination that is exactly 0 elsewhere.
const slack = 0.9

// find returns a set of at most size rows. The hat matrix of the rows that remain is that of
// the basis, plus the outer product of each update with itself.
//
// The next row to remove is taken to be the combination's largest. Then its leverage is at least
// 1/size, and what that lacks of 1 is made up by size-1 other entries in its row of the hat matrix.
func (s search) find(leverages []float64, updates [][]float64, size int) []int {
	var marked []int
	defer func() {
		for _, row := range marked {
			s.tried[row] = false
		}
	}()
	s.work.spend(s.rows)
	for row, leverage := range leverages {
		if s.tried[row] || leverage < slack/float64(size) || s.work.spent() {
			continue
		}
		if 1-leverage <= s.tolerance {
			return []int{row}
		}
		if size == 1 {
			continue
		}
		hat := s.hatRow(row, updates)
		if s.sumOfLargest(hat, row, size-1) < slack*(1-leverage) {
			continue
		}
		s.tried[row], marked = true, append(marked, row)
		floats.Scale(1/math.Sqrt(1-leverage), hat)
		without := floats.MulTo(make([]float64, s.rows), hat, hat)
		floats.Add(without, leverages)
		if rows := s.find(without, append(updates, hat), size-1); rows != nil {
			return append([]int{row}, rows...)
		}
	}
	return nil
}

func (s search) hatRow(row int, updates [][]float64) []float64 {
	s.work.spend(s.rows * (len(s.vectors) + len(updates) + exhaustiveRows))
	hat := combine(s.vectors, s.coordinates(row))
	for _, update := range updates {
		floats.AddScaled(hat, update[row], update)
	}
	return hat
}

// sumOfLargest adds the n largest magnitudes among the other rows that are still to be tried.
func (s search) sumOfLargest(hat []float64, row, n int) float64 {
	largest := make([]float64, n)
	for i, x := range hat {
		if math.Abs(x) > largest[0] && i != row && !s.tried[i] {
			largest[0] = math.Abs(x)
			slices.Sort(largest)
		}
	}
	return floats.Sum(largest)
}

// concentrate looks for larger sets, and may miss one. From each row of high leverage, it takes in
// turn the rows where a combination is largest, and the combination that those rows dominate most.
func (b *basis) concentrate(leverages []float64, size int) []int {
	const starts, steps = 64, 8
	if floats.Max(leverages) < slack/float64(size) {
		return nil
	}
	for _, start := range largest(leverages, min(starts, b.rows)) {
		if leverages[start] < slack/float64(size) {
			break
		}
		factors, best := b.coordinates(start), 0.0
		for range steps {
			rows := largest(combine(b.vectors, factors), size)
			var share float64
			factors, share = b.mostDominated(rows)
			if 1-share <= b.tolerance(size) {
				return rows
			}
			if share <= best {
				break
			}
			best = share
		}
	}
	return nil
}

// largest returns the places of the n largest magnitudes, from the largest.
func largest(x []float64, n int) (places []int) {
	var threshold float64
	keepLargest := func() {
		slices.SortStableFunc(places, func(i, j int) int { return cmp.Compare(math.Abs(x[j]), math.Abs(x[i])) })
		places = places[:n]
		threshold = math.Abs(x[places[n-1]])
	}
	for i := range x {
		if math.Abs(x[i]) >= threshold {
			places = append(places, i)
		}
		if len(places) == 2*n {
			keepLargest()
		}
	}
	keepLargest()
	return places
}

// mostDominated returns the combination of the vectors in whose sum of squares the rows have
// the largest share, and that share.
func (b *basis) mostDominated(rows []int) (factors []float64, share float64) {
	block := mat.NewDense(len(rows), len(b.vectors), nil)
	for i, row := range rows {
		block.SetRow(i, b.coordinates(row))
	}
	var svd mat.SVD
	if !svd.Factorize(block, mat.SVDThinV) {
		return b.coordinates(rows[0]), 1 // what cannot be checked is withheld
	}
	var v mat.Dense
	svd.VTo(&v)
	value := svd.Values(nil)[0]
	return mat.Col(nil, 0, &v), value * value
}

// columnsBehind returns the main columns of the combination that the rows dominate.
func (b *basis) columnsBehind(rows []int) []int {
	factors, _ := b.mostDominated(rows)
	return slices.DeleteFunc(significant(combine(b.weights, factors), 0.1), func(j int) bool { return !slices.Contains(b.columns, j) })
}
