package environ

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
)

// A Node is one of the copies of a command that a scheduler has started. A field
// is zero if the scheduler does not tell.
type Node struct {
	Index, Count int
	// Head is the host of node 0.
	Head string
	// Job tells this job from others on the same hosts.
	Job string
	// Replaced says that the scheduler starts a node again if it fails.
	Replaced bool
}

// The variables of Slurm, Open MPI, MPICH, torchrun and a Kubernetes Indexed Job.
const (
	slurmJob, slurmStep, slurmRank = "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID"
	slurmJobSize, slurmStepSize    = "SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"
	ompiJob, ompiRank, ompiSize    = "PMIX_NAMESPACE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"
	pmiRank, pmiSize, pmiLocalSize = "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"
	torchRank, torchSize           = "RANK", "WORLD_SIZE"
	podIndex                       = "JOB_COMPLETION_INDEX"
)

// Open MPI comes first, since under Slurm it has Slurm's variables as well. The size
// under Slurm is that of a step, which a batch script itself is not.
var schedulers = []struct{ rank, size, localSize, job string }{
	{ompiRank, ompiSize, "OMPI_COMM_WORLD_LOCAL_SIZE", ompiJob},
	{slurmRank, slurmStepSize, "", ""},
	{pmiRank, pmiSize, pmiLocalSize, ""},
}

// DetectNode reports whether a scheduler has started this process as one node among several.
func DetectNode(getenv func(string) string) (n Node, ok bool) {
	if placementIsInherited(getenv) {
		return Node{}, false
	}
	number := func(name string) int {
		n, _ := strconv.Atoi(getenv(name))
		return n
	}
	for _, s := range schedulers {
		slurm := s.rank == slurmRank
		// MPICH's Hydra starts one proxy on each host with srun, and the ranks below those.
		underHydra := slurm && getenv(pmiLocalSize) != ""
		if getenv(s.rank) == "" || number(s.size) < 2 || underHydra {
			continue
		}
		n = Node{Index: number(s.rank), Count: number(s.size), Job: getenv(s.job)}
		if slurm {
			n.Head, n.Job = firstHost(getenv("SLURM_STEP_NODELIST")), "slurm-"+getenv(slurmJob)+"."+getenv(slurmStep)
		}
		if number(s.localSize) == n.Count || slurm && number("SLURM_STEP_NUM_NODES") == 1 {
			n.Head = "127.0.0.1"
		}
		return n, true
	}
	if getenv(podIndex) == "" {
		return Node{}, false
	}
	return Node{Index: number(podIndex), Replaced: true}, true
}

// CheckAlone refuses to let a task run without a driver if a scheduler has started several.
// An Indexed Job does not tell its size, so any index counts as several.
func CheckAlone(getenv func(string) string) error {
	for _, name := range []string{slurmStepSize, slurmJobSize, ompiSize, pmiSize, torchSize, podIndex} {
		n, err := strconv.Atoi(getenv(name))
		if several := n > 1 || name == podIndex && n >= 0; err == nil && several && !placementIsInherited(getenv) {
			return fmt.Errorf("%s=%d shows several tasks, and without a driver each would think itself alone: start the program with copse run", name, n)
		}
	}
	return nil
}

// placement is a checksum of the variables that say which of a scheduler's processes this
// one is. A launcher cannot remove them from its tasks' environment, since other libraries read them.
func placement(getenv func(string) string) string {
	sum := crc32.NewIEEE()
	for _, name := range []string{
		slurmJob, slurmStep, slurmRank, slurmJobSize, slurmStepSize, ompiJob, ompiRank, ompiSize, pmiRank, pmiSize, torchRank, torchSize, podIndex,
	} {
		fmt.Fprintln(sum, getenv(name))
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

// placementIsInherited reports whether the scheduler's variables are those of a job
// that started this process, and so say nothing about this process.
func placementIsInherited(getenv func(string) string) bool {
	return getenv(Placement) == placement(getenv)
}

// hostRanges matches a bracket in Slurm's notation, and captures its first number.
var hostRanges = regexp.MustCompile(`\[([^],-]*)[^]]*]?`)

// firstHost returns the first in a list in Slurm's notation, such as "rack[1-2]n[07,09-12],big".
func firstHost(list string) string {
	host, _, _ := strings.Cut(hostRanges.ReplaceAllString(list, "$1"), ",")
	return host
}
