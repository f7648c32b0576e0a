// Package scheduler reads a process's place in a job from the variables of Slurm,
// an MPI launcher or a Kubernetes Indexed Job.
package scheduler

import (
	"cmp"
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

// An MPI launcher comes first, since under Slurm it has those variables as well.
// Slurm's are those of a step, which a batch script itself is not.
var schedulers = []struct{ index, count, countHere, job string }{
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", ""},
	{"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", ""},
}

const loopback = "127.0.0.1"

// Detect reports whether the variables show one node among several.
func Detect(getenv func(string) string) (n Node, ok bool) {
	number := func(name string) int {
		n, _ := strconv.Atoi(getenv(name))
		return n
	}
	for _, s := range schedulers {
		// Hydra starts one proxy on each host with srun, and the ranks below those.
		underHydra := s.index == "SLURM_PROCID" && getenv("MPI_LOCALNRANKS") != ""
		if getenv(s.index) == "" || number(s.count) < 2 || underHydra {
			continue
		}
		n = Node{Index: number(s.index), Count: number(s.count), Job: getenv(s.job)}
		if s.index == "SLURM_PROCID" {
			n.Head, n.Job = firstHost(getenv("SLURM_STEP_NODELIST")), "slurm-"+getenv("SLURM_JOB_ID")+"."+getenv("SLURM_STEP_ID")
		}
		if number(s.countHere) == n.Count || s.index == "SLURM_PROCID" && number("SLURM_STEP_NUM_NODES") == 1 {
			n.Head = loopback
		}
		return n, true
	}
	const index = "JOB_COMPLETION_INDEX"
	if getenv(index) == "" {
		return Node{}, false
	}
	return Node{Index: number(index), Replaced: true}, true
}

// firstHost takes a list in Slurm's notation, such as "rack[1-2]n[07,09-12],big".
func firstHost(list string) string {
	var host strings.Builder
	for {
		end := strings.IndexAny(list, "[,")
		if end < 0 || list[end] == ',' {
			plain, _, _ := strings.Cut(list, ",")
			return host.String() + plain
		}
		ranges, rest, _ := strings.Cut(list[end+1:], "]")
		first := ranges[:cmp.Or(strings.IndexAny(ranges, ",-")+1, len(ranges)+1)-1]
		host.WriteString(list[:end] + first)
		list = rest
	}
}
