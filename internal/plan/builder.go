package plan

// A builder collects one member's ops in program order, and works out from the
// memory that they touch which must wait for which.
type builder struct {
	me       int
	plan     Plan
	peers    map[int]bool
	accesses map[storage][]access
}

// storage identifies the memory behind a Ref.
type storage struct{ value, scratch int }

// An access is an op's use of memory.
type access struct {
	ref  Ref
	send bool
	done int // how many ops of its lane are done once it is
}

func newBuilder(me, window int) *builder {
	return &builder{me: me, plan: Plan{Window: window}, peers: map[int]bool{}, accesses: map[storage][]access{}}
}

func (b *builder) send(peer int, src Ref) {
	b.meet(peer)
	op := Op{Kind: Send, Peer: peer, Src: src}
	op.After = b.touch(access{ref: src, send: true, done: len(b.plan.Sends) + 1})
	if n := len(b.plan.Sends); n > 0 {
		last := &b.plan.Sends[n-1]
		op.After = max(op.After, last.After)
		last.More = last.Peer == peer && last.After == op.After
	}
	b.plan.Sends = append(b.plan.Sends, op)
}

func (b *builder) receive(peer int, dst Ref) {
	b.meet(peer)
	b.write(Op{Kind: Receive, Peer: peer, Dst: dst})
}

func (b *builder) reduce(peer int, dst, src Ref) {
	b.meet(peer)
	b.write(Op{Kind: Reduce, Peer: peer, Dst: dst, Src: src}, src)
}

func (b *builder) copy(dst, src Ref) {
	if dst != src {
		b.write(Op{Kind: Copy, Dst: dst, Src: src}, src)
	}
}

func (b *builder) merge(dst, left, right Ref) {
	b.write(Op{Kind: Merge, Dst: dst, Src: left, Other: right}, left, right)
}

func (b *builder) write(op Op, reads ...Ref) {
	for _, r := range reads {
		b.reserve(r) // sends only read, so a read has none to wait for
	}
	op.After = b.touch(access{ref: op.Dst, done: len(b.plan.Receives) + 1})
	b.plan.Receives = append(b.plan.Receives, op)
}

// touch records an access, and returns how many ops of the other lane must
// come before it.
func (b *builder) touch(a access) (after int) {
	b.reserve(a.ref)
	key := a.ref.storage()
	for _, earlier := range b.accesses[key] {
		if earlier.send != a.send && earlier.ref.overlaps(a.ref) {
			after = earlier.done
		}
	}
	b.accesses[key] = append(b.accesses[key], a)
	return after
}

func (b *builder) reserve(r Ref) {
	b.plan.Scratch = max(b.plan.Scratch, r.Scratch)
	b.plan.Values = max(b.plan.Values, r.Value+1)
}

func (b *builder) meet(peer int) {
	if !b.peers[peer] {
		b.peers[peer] = true
		b.plan.Peers = append(b.plan.Peers, peer)
	}
}

func (r Ref) storage() storage {
	if r.Scratch > 0 {
		return storage{scratch: r.Scratch}
	}
	return storage{value: r.Value}
}

// overlaps reports whether two parts of one window share bytes.
func (r Ref) overlaps(s Ref) bool {
	common := min(r.Halvings, s.Halvings)
	return r.Part>>(r.Halvings-common) == s.Part>>(s.Halvings-common)
}
