package plan

// AllToAll makes rank i's j-th input rank j's i-th output.
var AllToAll = define(definition{
	name: "alltoall", linksAllPairs: true, algorithm: (*builder).allToAll, digest: "f1d83ac4997d",
	contract: func(c *Contract) {
		c.gives(c.ranks...)
		c.getsFromEach(c.me)
	},
})

// allToAll takes n-1 turns. In turn k everyone sends k ranks ahead, so that no
// member is sent to by all at once.
func (b *builder) allToAll(Group, Spec) {
	b.copy(out(b.me), in(b.me))
	for turn := 1; turn < b.size; turn++ {
		to, from := (b.me+turn)%b.size, (b.me+b.size-turn)%b.size
		b.send(to, in(to))
		b.receive(from, out(from))
	}
}
