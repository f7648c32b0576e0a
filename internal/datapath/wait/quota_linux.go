package wait

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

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
	list, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup"))
	table, _ := os.ReadFile(filepath.Join(root, "proc/self/mountinfo"))
	mounts, _ := mountinfo.GetMountsFromReader(bytes.NewReader(table), mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	hasCPU := func(options string) bool { return slices.Contains(strings.Split(options, ","), "cpu") }
	for _, m := range mounts {
		for line := range strings.Lines(string(list)) {
			hierarchy, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
			controllers, path, _ := strings.Cut(rest, ":")
			isV1 := m.FSType == "cgroup" && hasCPU(m.VFSOptions) && hasCPU(controllers)
			isV2 := m.FSType == "cgroup2" && hierarchy == "0"
			// A container sees only the cgroups below its mount's root.
			below, err := filepath.Rel(m.Root, path)
			if !isV1 && !isV2 || err != nil || !filepath.IsLocal(below) {
				continue
			}
			for ; below != "."; below = filepath.Dir(below) {
				dirs = append(dirs, filepath.Join(m.Mountpoint, below))
			}
			dirs = append(dirs, m.Mountpoint)
		}
	}
	return dirs
}
