package driver

import "github.com/copse/copse/internal/wire"

// statefulGroups returns the running groups whose progress would be lost with their members.
func (j *job) statefulGroups() map[string]*wire.Entry {
	entries := map[string]*wire.Entry{}
	for name, g := range j.groups {
		if entry := g.State().Entry; g.Begun() && !g.Over() && !entry.GetStateless() {
			entries[name] = entry
		}
	}
	return entries
}
