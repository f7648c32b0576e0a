package sim

// A network holds the links between members.
type network struct {
	pipes   map[route]*pipe
	severed map[severance]bool
}

// A route is one direction of a link, between ranks.
type route struct {
	version  uint64
	from, to int
}

// A severance is a link that is broken in one version or, with 0, in all.
type severance struct {
	version uint64
	ids     pair
}

type pair [2]string

func pairOf(a, b string) pair { return pair{min(a, b), max(a, b)} }

// A pipe holds what has arrived on a route and is not yet read.
type pipe struct {
	lane   lane
	frames []frame
	closed bool
}

type frame struct {
	header
	notice uint32
	value  value
}

// A header is what both ends must agree on.
type header struct{ step, call, digest uint64 }

func newNetwork() network { return network{map[route]*pipe{}, map[severance]bool{}} }

func (n network) pipe(r route) *pipe {
	if n.pipes[r] == nil {
		n.pipes[r] = &pipe{}
	}
	return n.pipes[r]
}

func (n network) sever(version uint64, a, b string, forGood bool) {
	if forGood {
		version = 0
	}
	n.severed[severance{version, pairOf(a, b)}] = true
}

func (n network) isSevered(version uint64, a, b string) bool {
	return len(n.severed) > 0 && (n.severed[severance{version, pairOf(a, b)}] || n.severed[severance{0, pairOf(a, b)}])
}
