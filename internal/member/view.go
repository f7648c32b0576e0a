package member

import (
	"slices"

	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/datapath/wait"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// A View is a version as one member sees it.
type View struct {
	Topology *topology.Topology
	Rank     int

	// isSenior: it is one of the two that have been members longest.
	isSenior bool
	version  *wire.Version
	group    plan.Group
	place    wait.Place

	// Group.callMu guards the rest.
	plans   map[plan.Spec]*plan.Plan
	recipes map[plan.Spec]*plan.Recipe
	// oversize marks the operators whose last lone call could not ride in its wave.
	oversize [256]bool
}

// newView returns nil for a version that has no such seat, or no leader.
func newView(name string, version *wire.Version, seat uint64) *View {
	v := &View{
		Topology: version.Public(name),
		Rank:     slices.IndexFunc(version.Seats, func(s *wire.Seat) bool { return s.Number == seat }),
		version:  version,
		plans:    map[plan.Spec]*plan.Plan{},
		recipes:  map[plan.Spec]*plan.Recipe{},
	}
	if _, hasLeader := v.Topology.Rank(version.Leader); !hasLeader || v.Rank < 0 {
		return nil
	}
	v.isSenior = seniority(version.Seats, v.Rank) < 2
	v.group = plan.Group{Topology: v.Topology}
	v.findPlace()
	return v
}

// findPlace works out who shares memory and cores. Members share cores if they have the
// same host and the same first core.
func (v *View) findPlace() {
	type cores struct {
		host  string
		first uint32
	}
	seats := v.version.Seats
	coresOf := func(rank int) cores { p := seats[rank].Peer; return cores{p.GetHost(), p.GetFirstCore()} }
	sharers, mine := map[cores][]int{}, coresOf(v.Rank)
	v.group.SharesMemory = true
	for rank, s := range seats {
		c, count := coresOf(rank), max(int(s.Peer.GetCores()), 1)
		if rank == v.Rank {
			v.place = wait.Place{Index: len(sharers[c]), Cores: count, Partner: wait.NoRank}
		}
		sharers[c] = append(sharers[c], rank)
		v.group.MembersPerCore = max(v.group.MembersPerCore, (len(sharers[c])+count-1)/count)
		v.group.SharesMemory = v.group.SharesMemory && c.host == mine.host && s.Peer.GetLocalAddress() != ""
	}
	v.place.Members = len(sharers[mine])
	other := v.place
	for index, rank := range sharers[mine] {
		other.Index = index
		if rank != v.Rank && other.Core() == v.place.Core() {
			v.place.Partner = rank
		}
	}
}

// seniority counts the members that joined before a rank, or with it and have a lower one.
func seniority(seats []*wire.Seat, rank int) (ahead int) {
	for other, s := range seats {
		if since := seats[rank].Since; s.Since < since || s.Since == since && other < rank {
			ahead++
		}
	}
	return ahead
}

// Size returns the number of members.
func (v *View) Size() int { return len(v.Topology.Members) }

// Leads reports whether this member is the leader.
func (v *View) Leads() bool { return v.Topology.Members[v.Rank].ID == v.Topology.Leader }

func (v *View) planFor(spec plan.Spec) *plan.Plan {
	p := v.plans[spec]
	if p == nil {
		p = plan.Build(v.group, spec, v.Rank)
		v.plans[spec] = p
	}
	return p
}

// broadcastAmong returns this member's part in a broadcast from root to only some of the others.
func (v *View) broadcastAmong(root int, others []int) *plan.Plan {
	ranks, subset := append([]int{root}, others...), *v.Topology
	subset.Members = make([]topology.Member, len(ranks))
	for i, rank := range ranks {
		subset.Members[i] = v.Topology.Members[rank]
	}
	group := plan.Group{Topology: &subset, MembersPerCore: v.group.MembersPerCore}
	p := plan.Build(group, plan.Spec{Collective: plan.Broadcast}, slices.Index(ranks, v.Rank))
	for _, lane := range [][]plan.Op{p.Sends, p.Receives} {
		for i := range lane {
			lane[i].Peer = ranks[lane[i].Peer]
		}
	}
	for i, peer := range p.Peers {
		p.Peers[i] = ranks[peer]
	}
	return p
}

func (v *View) recipeFor(spec plan.Spec) *plan.Recipe {
	r, known := v.recipes[spec]
	if !known {
		r = plan.RecipeFor(v.group, spec, v.Rank)
		v.recipes[spec] = r
	}
	return r
}

func (v *View) ids(ranks []int) (ids []string) {
	for _, rank := range ranks {
		ids = append(ids, v.Topology.Members[rank].ID)
	}
	return ids
}
