package disclosure

import (
	"iter"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A rowSet has a bit for each row.
type rowSet []uint64

func rowsWhere(rows int, has func(row int) bool) rowSet {
	s := make(rowSet, (rows+63)/64)
	for row := range rows {
		if has(row) {
			s[row/64] |= 1 << (row % 64)
		}
	}
	return s
}

// shared counts the rows that are in both sets, and may stop once there are enough.
func (s rowSet) shared(other rowSet, enough int) (count int) {
	for i := 0; i < len(s) && count < enough; i++ {
		count += bits.OnesCount64(s[i] & other[i])
	}
	return count
}

// A group is the rows outside which a coordinator can make a combination of some columns 0. The
// product of two such combinations is a sum over only the rows that both groups have.
type group struct {
	rows    rowSet
	columns []int
	// indicator says that the combination is 1 throughout the group.
	indicator bool
}

// groupsOf returns the rows with each of a column's two values, or else those that lack the
// value which most rows have, as the doses do among zeros.
func groupsOf(column int, cells []float64, values []value) []group {
	without := func(x float64) group {
		return group{rowsWhere(len(cells), func(row int) bool { return cells[row] != x }), []int{column}, len(values) == 2}
	}
	if len(values) == 2 {
		// The smaller comes first, as the likelier to be a category's level.
		if values[0].count < values[1].count {
			return []group{without(values[1].x), without(values[0].x)}
		}
		return []group{without(values[0].x), without(values[1].x)}
	}
	if x, ok := majority(cells); ok {
		return []group{without(x)}
	}
	return nil
}

// majority finds the value that more than half of the cells have, by Boyer and Moore's vote.
func majority(cells []float64) (candidate float64, ok bool) {
	var lead int
	for _, x := range cells {
		switch {
		case lead == 0:
			candidate, lead = x, 1
		case x == candidate:
			lead++
		default:
			lead--
		}
	}
	count := floats.Count(func(x float64) bool { return x == candidate }, cells)
	return candidate, 2*count > len(cells)
}

// referenceLevels returns the groups that have no column of their own: where a category is
// coded as indicators that exclude each other, the rows that have none of them.
func referenceLevels(groups []group, rows int) (levels []group) {
	all := rowsWhere(rows, func(int) bool { return true })
	groups = slices.DeleteFunc(slices.Clone(groups), func(g group) bool { return !g.indicator })
	for _, first := range groups {
		taken, columns := slices.Clone(first.rows), slices.Clone(first.columns)
		for _, g := range groups {
			if taken.shared(g.rows, 1) > 0 || slices.Contains(columns, g.columns[0]) {
				continue
			}
			for i := range taken {
				taken[i] |= g.rows[i]
			}
			columns = append(columns, g.columns[0])
		}
		for i := range taken {
			taken[i] ^= all[i]
		}
		known := slices.ContainsFunc(levels, func(g group) bool { return slices.Equal(g.rows, taken) })
		if len(columns) > 1 && !known {
			levels = append(levels, group{taken, columns, true})
		}
	}
	return levels
}

// rarePairs says which columns may not be in one aggregate. A column's products follow from
// those of the rest of its family, so what holds for it holds for all of them.
type rarePairs struct {
	family []int
	// rare holds pairs of families, both ways round.
	rare map[[2]int]bool
	// twoValued marks the columns whose product with themselves only repeats their sum.
	twoValued map[int]bool
}

func findRarePairs(groups []group, family []int, rows, minRows int) rarePairs {
	p := rarePairs{family, map[[2]int]bool{}, map[int]bool{}}
	for _, g := range groups {
		p.twoValued[g.columns[0]] = g.indicator
	}
	groups = append(groups, referenceLevels(groups, rows)...)
	for n, a := range groups {
		for _, b := range groups[:n] {
			if count := a.rows.shared(b.rows, minRows); count == 0 || count >= minRows {
				continue
			}
			for _, i := range a.columns {
				for _, j := range b.columns {
					p.rare[[2]int{family[i], family[j]}], p.rare[[2]int{family[j], family[i]}] = true, true
				}
			}
		}
	}
	return p
}

// among yields the rare pairs among some columns. A column can make one with itself.
func (p rarePairs) among(columns []int) iter.Seq2[int, int] {
	return func(yield func(i, j int) bool) {
		if len(p.rare) == 0 {
			return
		}
		for n, j := range columns {
			for _, i := range columns[:n+1] {
				isRare := p.rare[[2]int{p.family[i], p.family[j]}] && (i != j || !p.twoValued[i])
				if isRare && !yield(i, j) {
					return
				}
			}
		}
	}
}
