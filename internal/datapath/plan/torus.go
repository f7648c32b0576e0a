package plan

import "slices"

// A torus is a grid of all ranks whose rows and columns are rings, seen from one member.
type torus struct {
	rows        [][]int
	row, column int
}

// torus has a row for each host. If the hosts differ in size, it is one row that enters
// each host once.
func (h hosts) torus(me int) torus {
	t := torus{rows: h.all}
	if slices.ContainsFunc(h.all, func(ranks []int) bool { return len(ranks) != len(h.mine) }) {
		t.rows = [][]int{slices.Concat(h.all...)}
	}
	t.row = slices.IndexFunc(t.rows, func(ranks []int) bool { return slices.Contains(ranks, me) })
	t.column = slices.Index(t.rows[t.row], me)
	return t
}

func (t torus) height() int { return len(t.rows) }
func (t torus) width() int  { return len(t.rows[0]) }

// ahead returns the rank that is so many rows and columns on. Either may be -1.
func (t torus) ahead(rows, columns int) int {
	return t.rows[(t.row+t.height()+rows)%t.height()][(t.column+t.width()+columns)%t.width()]
}
