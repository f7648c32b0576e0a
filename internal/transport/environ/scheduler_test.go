package environ

import (
	"cmp"
	"strings"
	"testing"
)

func TestDetectNode(t *testing.T) {
	const step = "SLURM_JOB_ID=9 SLURM_STEP_ID=1 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=6 SLURM_STEP_NODELIST=n[08-10] "
	for variables, want := range map[string]*Node{
		"":                                               nil,
		"SLURM_PROCID=0 SLURM_NTASKS=6":                  nil, // a batch script
		"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1":          nil,
		step + "SLURM_STEP_NUM_NODES=3":                  {Index: 2, Count: 6, Head: "n08", Job: "slurm-9.1"},
		step + "SLURM_STEP_NUM_NODES=1":                  {Index: 2, Count: 6, Head: "127.0.0.1", Job: "slurm-9.1"},
		step + "PMI_RANK=2 PMI_SIZE=6":                   {Index: 2, Count: 6, Head: "n08", Job: "slurm-9.1"},
		step + "PMI_RANK=7 PMI_SIZE=8 MPI_LOCALNRANKS=2": {Index: 7, Count: 8},
		step + "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=x":      {Index: 1, Count: 4, Job: "x"},
		"OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=4": {Index: 1, Count: 4, Head: "127.0.0.1"},
		"JOB_COMPLETION_INDEX=0": {Replaced: true},
	} {
		got, ok := DetectNode(func(name string) string {
			_, rest, _ := strings.Cut(" "+variables, " "+name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value
		})
		if ok != (want != nil) || got != *cmp.Or(want, &Node{}) {
			t.Errorf("%s: got %+v, %t; want %+v", variables, got, ok, want)
		}
	}
}

var hostLists = map[string]string{
	"": "", "a": "a", "a,b": "a", "n[1-4]": "n1", "n[007]": "n007", "n[09,11-12],m1": "n09",
	"big,n[1-2]": "big", "rack[1-2]n[07,09]-ib,x": "rack1n07-ib", "gpu-a-[3,5]": "gpu-a-3",
}

func TestFirstHost(t *testing.T) {
	for list, want := range hostLists {
		if got := firstHost(list); got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
}

func FuzzFirstHost(f *testing.F) {
	for list := range hostLists {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if got := firstHost(list); strings.Contains(got, ",") || len(got) > len(list) {
			t.Errorf("%q: got %q", list, got)
		}
	})
}
