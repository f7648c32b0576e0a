package member

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/copse/copse/internal/datapath/executor"
	"github.com/copse/copse/internal/datapath/kernel"
	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/protocol/commit"
	"github.com/copse/copse/internal/protocol/fault"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
)

// An Operator is what stays the same from one call to the next.
type Operator struct {
	Group      *Group
	Collective plan.Collective
	Name       string
	// Root is the root that the program names, if it does.
	Root string
	// Type and Reducer describe the values and how they combine.
	Type, Reducer string
	// Kernel reduces elements of Unit bytes. It is nil unless the reducer is a
	// built-in one.
	Kernel kernel.Func
	Unit   int
	Store  Store
	// Flaw, if set, is why the operator cannot be called.
	Flaw error

	// builtIn: the library's own, which a driver need not declare.
	builtIn bool
	binding
	call
}

// A Store is the typed side of an operator.
type Store interface {
	executor.Store
	// Forget follows every call.
	Forget()
}

// A Role is the part that a member takes in a call.
type Role uint8

// The roles. The last two are the two sides of Send and Receive.
const (
	Alike Role = iota
	AtRoot
	AwayFromRoot
)

// A binding is what an operator has worked out for one version and role.
type binding struct {
	// View and RootRank are those of the call in progress.
	*View
	RootRank  int
	role      Role
	signature *commit.Signature
	mayRepeat bool
	// The rest is for calls of this length.
	length  int
	plan    *plan.Plan
	mayRide bool
}

// IsRoot reports whether this member is the root of the call in progress.
func (o *Operator) IsRoot() bool { return o.Rank == o.RootRank }

func (o *Operator) String() string { return fmt.Sprintf("%v %q", o.Collective, o.Name) }

// where names the operator in an error, if the program knows of it.
func (o *Operator) where() any {
	if o.builtIn {
		return "the shared state"
	}
	return o
}

// RootID returns the id of the root in the group's current version.
func (o *Operator) RootID() string {
	v := o.Group.View()
	return cmp.Or(o.declaration(v).GetRoot(), o.Root, v.Topology.Leader)
}

func (o *Operator) declaration(v *View) *wire.Operator {
	declared := v.version.Rules.GetOperators()
	if i := slices.IndexFunc(declared, func(d *wire.Operator) bool { return d.Name == o.Name }); i >= 0 && !o.builtIn {
		return declared[i]
	}
	return nil
}

// bind checks that the operator can be called in this role, and finds its root.
func (o *Operator) bind(v *View, role Role) error {
	if err := cmp.Or(o.Flaw, text.CheckName("operator's name", o.Name), o.checkDeclared(v)); err != nil {
		return err
	}
	b := binding{View: v, role: role, mayRepeat: o.Group.isElastic(v)}
	signature := commit.Signature{Kind: o.Collective.String(), Name: o.Name, Type: o.Type, Reducer: o.Reducer}
	if named := cmp.Or(o.declaration(v).GetRoot(), o.Root); o.Collective.Rooted() {
		var err error
		if b.RootRank, err = o.findRoot(v, named); err != nil {
			return err
		}
		signature.Form, signature.Root = commit.FormDo, v.Topology.Members[b.RootRank].ID
		if role != Alike {
			signature.Form = commit.FormSendReceive
			if (role == AtRoot) != (v.Rank == b.RootRank) {
				return o.wrongRole(role, signature.Root)
			}
		}
	} else if named != "" {
		return fmt.Errorf("the program or its driver gives it the root %s, but it has no use for one", named)
	}
	b.signature = signature.Seal()
	o.binding = b
	return nil
}

func (o *Operator) checkDeclared(v *View) error {
	all, d := v.version.Rules.GetOperators(), o.declaration(v)
	if d == nil && len(all) > 0 && !o.builtIn {
		var names []string
		for _, other := range all {
			names = append(names, other.Name)
		}
		return fmt.Errorf("it is not among the operators that the driver declares: %s", strings.Join(names, ", "))
	}
	if d.GetRoot() != "" && o.Root != "" && d.Root != o.Root {
		return fmt.Errorf("its root is %s here, but the driver declares %s", o.Root, d.Root)
	}
	return nil
}

// A rootLost is the same on every member, so it can be a cut's cause as it is.
type rootLost struct{ cause *wire.Cause }

func (e rootLost) Error() string { return e.cause.Text }

func (o *Operator) findRoot(v *View, named string) (int, error) {
	if named == "" && v.version.LeaderLost {
		return 0, rootLost{wire.NewCause(wire.Kind_KIND_ROOT_LOST, []string{v.Topology.Leader},
			"the leader that was the root of %v is gone, and without shared state %s cannot stand in", o, v.Topology.Leader)}
	}
	rank, ok := v.Topology.Rank(cmp.Or(named, v.Topology.Leader))
	if !ok {
		return 0, rootLost{wire.NewCause(wire.Kind_KIND_ROOT_LOST, []string{named}, "%s, the root of %v, is not a member", named, o)}
	}
	return rank, nil
}

func (o *Operator) wrongRole(role Role, root string) error {
	called, due := "Receive", "Send"
	if rootSends := o.Collective == plan.Broadcast || o.Collective == plan.Scatter; rootSends == (role == AtRoot) {
		called, due = due, called
	}
	id := o.Group.id
	return fault.Own(o.Group.config.Name, wire.NewCause(wire.Kind_KIND_WRONG_ROLE, []string{id},
		"%s called %s on %v, whose root is %s; it must call %s", id, called, o, root, due))
}

// choosePlan prepares for calls with so many elements.
func (o *Operator) choosePlan(length int) {
	elementWise, size := o.Collective == plan.AllReduce && o.Kernel != nil, length*o.Unit
	o.length, o.mayRide = length, elementWise && size <= maxRider
	o.plan = o.planFor(plan.Spec{
		Collective: o.Collective,
		Root:       o.RootRank,
		RootApart:  o.role != Alike,
		Ordered:    o.Reducer != "" && o.Kernel == nil,
		Large:      elementWise && plan.IsLarge(size),
	})
	if n := max(o.plan.Values, plan.Out(0)+1); n != len(o.values.Values) {
		values := slices.Repeat([]executor.Value{{Size: executor.Unknown}}, n)
		o.values = executor.Call{Values: values, Kernel: o.Kernel, Unit: o.Unit, Store: o.Store}
	}
}
