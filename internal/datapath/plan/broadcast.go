package plan

// Broadcast gives the root's input to every other member.
var Broadcast = define(definition{
	name: "broadcast", root: rootSends, algorithm: (*builder).broadcast, digest: "6f427f993d89",
	sharesSends: true,
	contract: func(c *Contract) {
		if c.isRoot {
			c.gives(0)
		} else {
			c.gets(0, 0, c.root)
		}
	},
})

// broadcast passes the root's input down the tree. A window takes one hop per
// level of relays, and a relay sends it once to each member that it serves.
func (b *builder) broadcast(g Group, spec Spec) {
	levels := g.relayLevels()
	if g.SharesMemory { // a relay then writes a window once, however many read it
		levels = maxRelayLevels
	}
	tree := g.relayTree(spec.Root, levels)
	value := input
	if b.me != tree.Root {
		value = output
		b.receive(tree.relayAbove(b.me), value)
	}
	for _, rank := range tree.served(b.me) {
		b.send(rank, value)
	}
}
