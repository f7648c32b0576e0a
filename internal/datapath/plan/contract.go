package plan

import "slices"

// A Contract is what a call means to one member. The tests of the planner and of
// the executor know collectives by their contracts alone.
type Contract struct {
	// Inputs lists the inputs that the member has.
	Inputs []int
	// Outputs holds, for each of its outputs, the inputs that are reduced into it, in rank order.
	Outputs map[int][]Source
	// ElementWise says that all members' i-th inputs have one size.
	ElementWise bool

	me, root int
	// ranks lists the members that take part: all but a root that only coordinates.
	ranks             []int
	isRoot, takesPart bool
}

// A Source is one input of one member.
type Source struct{ Rank, Input int }

// ContractOf returns a rank's contract in a group of the given size.
func ContractOf(spec Spec, size, rank int) *Contract {
	d := definitions[spec.Collective]
	c := &Contract{
		Outputs: map[int][]Source{}, ElementWise: d.reducers != noReducer && !spec.Ordered,
		me: rank, root: spec.Root, ranks: participants(size, spec.Root, spec.RootApart), isRoot: rank == spec.Root,
	}
	c.takesPart = slices.Contains(c.ranks, rank)
	d.contract(c)
	return c
}

// gives says that the member has these inputs.
func (c *Contract) gives(inputs ...int) { c.Inputs = append(c.Inputs, inputs...) }

// gets says that an output is the given input of one rank, or the reduction of that of several.
func (c *Contract) gets(output, input int, from ...int) {
	for _, rank := range from {
		c.Outputs[output] = append(c.Outputs[output], Source{rank, input})
	}
}

// getsFromEach says that the i-th output is the given input of rank i.
func (c *Contract) getsFromEach(input int) {
	for _, rank := range c.ranks {
		c.gets(rank, input, rank)
	}
}

// Specs lists every form of every collective in a group of the given size, with
// the first, the middle and the last rank as the root.
func Specs(size int) (all []Spec) {
	for i, d := range definitions {
		c := Collective(i)
		forms := []Spec{{Collective: c}}
		if c.CanOrder() {
			forms = append(forms, Spec{Collective: c, Ordered: true})
		}
		if d.largeFrom > 0 {
			forms = append(forms, Spec{Collective: c, Large: true})
		}
		if c.IsWave() {
			forms = append(forms, Spec{Collective: c, Ordered: true, Large: true}, Spec{Collective: c, AfterRoot: true})
		}
		for _, spec := range forms {
			if !c.Rooted() {
				all = append(all, spec)
				continue
			}
			for _, spec.Root = range slices.Compact([]int{0, size / 2, size - 1}) {
				for _, spec.RootApart = range []bool{false, true} {
					if !spec.RootApart || size > 1 || d.reducers == noReducer {
						all = append(all, spec)
					}
				}
			}
		}
	}
	return all
}
