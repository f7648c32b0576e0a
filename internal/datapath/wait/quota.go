package wait

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/prometheus/procfs"
)

const noQuota = math.MaxInt32

var ownQuota = sync.OnceValue(func() int { return cpuQuota("/") })

// isShortOfCPU reports whether time spent polling is taken from members that have work to do.
func (w *Waiter) isShortOfCPU() bool { return w.Place.Members > min(w.Place.Cores, w.quota) }

// cpuQuota returns the least CPU limit of the process's cgroup and those above it, in
// cores, rounded up. It reads the file system at root. GOMAXPROCS would not do, since Go
// never lowers that below 2, and ignores the limit if the user has set it.
func cpuQuota(root string) int {
	least := noQuota
	for _, dir := range cpuCgroups(root) {
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(root, dir, name))
			return string(text)
		}
		// The first file is version 2's, and the others version 1's. No limit is "max" or -1.
		var quota, period int64
		_, err := fmt.Sscan(read("cpu.max")+read("cpu.cfs_quota_us")+read("cpu.cfs_period_us"), &quota, &period)
		if err == nil && quota > 0 && period > 0 {
			least = int(min(int64(least), (quota-1)/period+1))
		}
	}
	return least
}

// cpuCgroups returns the directories of the mounted cgroups that may limit the process's CPU time.
func cpuCgroups(root string) (dirs []string) {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return nil
	}
	self, err := proc.Self()
	if err != nil {
		return nil
	}
	groups, _ := self.Cgroups()
	mounts, _ := self.MountInfo()
	for _, m := range mounts {
		_, hasCPU := m.SuperOptions["cpu"]
		for _, g := range groups {
			isV1 := m.FSType == "cgroup" && hasCPU && slices.Contains(g.Controllers, "cpu")
			isV2 := m.FSType == "cgroup2" && g.HierarchyID == 0
			// A container sees only the cgroups below its mount's root.
			below, err := filepath.Rel(m.Root, g.Path)
			if !isV1 && !isV2 || err != nil || !filepath.IsLocal(below) {
				continue
			}
			for ; below != "."; below = filepath.Dir(below) {
				dirs = append(dirs, filepath.Join(m.MountPoint, below))
			}
			dirs = append(dirs, m.MountPoint)
		}
	}
	return dirs
}
