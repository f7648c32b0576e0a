package plan

func (c Collective) LinksAllPairs() bool { return definitions[c].linksAllPairs }
func (c Collective) Digest() string      { return definitions[c].digest }
func (c Collective) Thresholds() [3]int {
	return [3]int{definitions[c].largeFrom, definitions[c].piggybackBelow, MaxCollected}
}
