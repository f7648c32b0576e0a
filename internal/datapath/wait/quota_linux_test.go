package wait

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCPUQuota(t *testing.T) {
	const (
		v2     = "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw\n"
		v1     = "31 20 0:27 /pod /cg/cpu rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
		cpuset = "32 20 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
	)
	type files map[string]string
	v1Limit := func(dir, quota string) files {
		return files{dir + "/cpu.cfs_quota_us": quota, dir + "/cpu.cfs_period_us": "100000"}
	}
	for name, c := range map[string]struct {
		mounts, groups string
		files          files
		want           int
	}{
		"no cgroups":         {"", "", nil, noQuota},
		"no limit":           {v2, "0::/a", files{"cg/a/cpu.max": "max 100000"}, noQuota},
		"half a core":        {v2, "0::/", files{"cg/cpu.max": "50000 100000"}, 1},
		"rounded up":         {v2, "0::/a", files{"cg/a/cpu.max": "125000 50000"}, 3},
		"a parent's is less": {v2, "0::/a/b", files{"cg/a/cpu.max": "200000 100000", "cg/a/b/cpu.max": "800000 100000"}, 2},
		"a sibling's":        {v2, "0::/a", files{"cg/b/cpu.max": "100000 100000"}, noQuota},
		"no period":          {v2, "0::/", files{"cg/cpu.max": "100000 0"}, noQuota},
		"v1 in a container":  {cpuset + v1 + v2, "3:cpuset:/\n2:cpu,cpuacct:/pod/a\n0::/", v1Limit("cg/cpu/a", "100000"), 1},
		"v1 without a limit": {v1, "2:cpu,cpuacct:/pod", v1Limit("cg/cpu", "-1"), noQuota},
		"outside the mount":  {v1, "2:cpu,cpuacct:/other", v1Limit("cg/cpu", "100000"), noQuota},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			write := func(name, text string) {
				path := filepath.Join(root, name)
				if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			write("proc/7/mountinfo", c.mounts)
			write("proc/7/cgroup", c.groups)
			for name, text := range c.files {
				write(name, text+"\n")
			}
			if err := os.Symlink("7", filepath.Join(root, "proc/self")); err != nil {
				t.Fatal(err)
			}
			if got := cpuQuota(root); got != c.want {
				t.Errorf("got %d cores; want %d", got, c.want)
			}
		})
	}
}
