package federated

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/copse/copse/groupcomm/federated/internal/algebra"
	"github.com/copse/copse/groupcomm/federated/internal/privacy"
	"github.com/copse/copse/groupcomm/federated/table"
)

type instruction struct {
	rule       privacy.Rule
	inputs     int
	takesValue bool
	run        func(o operands) *algebra.View
}

// operands are an instruction's inputs, and the request's value.
type operands struct {
	x, y  *algebra.View
	value *mat.Dense
}

// instructions is all that a site computes besides its functions. Numbers from the
// coordinator enter a Linear instruction only as the request's value, which is the same
// for every row. As a variable they would be row weights, and the rules see to those.
var instructions = map[string]instruction{
	"select":   {privacy.Selects, 1, true, func(o operands) *algebra.View { return o.x.Select(indices(o.value)) }},
	"shift":    {privacy.Linear, 1, true, func(o operands) *algebra.View { return o.x.Shift(onlyRow(o.value)) }},
	"scale":    {privacy.Linear, 1, true, func(o operands) *algebra.View { return o.x.Scale(onlyRow(o.value)) }},
	"times":    {privacy.Linear, 1, true, func(o operands) *algebra.View { return o.x.Times(o.value) }},
	"add":      {privacy.Linear, 2, false, func(o operands) *algebra.View { return o.x.Plus(1, o.y) }},
	"subtract": {privacy.Linear, 2, false, func(o operands) *algebra.View { return o.x.Plus(-1, o.y) }},
	"multiply": {privacy.RowWise, 2, false, func(o operands) *algebra.View { return o.x.Combine(o.y, multiply) }},
	"divide":   {privacy.RowWise, 2, false, func(o operands) *algebra.View { return o.x.Combine(o.y, divide) }},
	"sum":      {privacy.Aggregates, 1, false, func(o operands) *algebra.View { return o.x.Sums() }},
	"cross":    {privacy.Aggregates, 2, false, func(o operands) *algebra.View { return o.x.Cross(o.y) }},
	"moments":  {privacy.Aggregates, 1, false, func(o operands) *algebra.View { return o.x.Moments() }},
	"min":      {privacy.Picks, 1, false, func(o operands) *algebra.View { return o.x.Fold(math.Min) }},
	"max":      {privacy.Picks, 1, false, func(o operands) *algebra.View { return o.x.Fold(math.Max) }},
	"head":     {privacy.Picks, 1, true, func(o operands) *algebra.View { return o.x.Head(indices(o.value)[0]) }},
}

func multiply(a, b float64) float64 { return a * b }
func divide(a, b float64) float64   { return a / b }

func (in instruction) signature() string {
	if in.takesValue {
		return "1 input and a value"
	}
	return []string{1: "1 input", 2: "2 inputs"}[in.inputs] + " and no value"
}

func (in instruction) apply(inputs []*variable, value *mat.Dense) (*algebra.View, error) {
	result := in.run(operands{inputs[0].View, inputs[len(inputs)-1].View, value})
	if _, cols := result.Dims(); cols > table.MaxColumns {
		return nil, refusef("the result has more than %d columns", table.MaxColumns)
	}
	if in.rule == privacy.RowWise && !algebra.Finite(result.Cells()) {
		return nil, Refusal("a cell was divided by zero, or overflowed")
	}
	return result, nil
}

func onlyRow(m *mat.Dense) []float64 {
	if rows, _ := m.Dims(); rows != 1 {
		panic(mat.ErrShape)
	}
	return m.RawRowView(0)
}

func indices(m *mat.Dense) (whole []int) {
	for _, x := range onlyRow(m) {
		if x < 0 || x != float64(int(x)) {
			panic(mat.ErrIndexOutOfRange)
		}
		whole = append(whole, int(x))
	}
	return whole
}
