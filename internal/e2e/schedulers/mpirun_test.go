//go:build cluster && linux

package schedulers

import "testing"

func TestMpirun(t *testing.T) {
	sandboxed(t, func(t *testing.T) {
		// Open MPI will not start on loopback alone.
		run(t, "ip", "link", "add", "eth0", "up", "type", "veth", "peer", "eth1")
		run(t, "ip", "link", "set", "eth1", "up")
		run(t, "ip", "address", "add", "10.1.0.1/24", "dev", "eth0")
		// Its settings go by the environment, which other launchers ignore.
		t.Setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
		t.Setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
		t.Setenv("OMPI_MCA_rmaps_base_oversubscribe", "1")
		t.Setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
		secret := write(t, "/run/secret", run(t, "copse", "secret"))
		checkKmeans(t, run(t, "mpirun", "--bind-to", "none", "-n", "3", "copse", "run", "-n", "2", "--secret-file", secret, "kmeans"), 6)
	})
}
