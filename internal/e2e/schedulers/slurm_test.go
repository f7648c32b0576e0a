//go:build cluster && linux

package schedulers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/copse/copse/internal/transport/environ"
)

// slurmConf has four nodes on one host, and defaults that would kill survivors.
const slurmConf = `ClusterName=test
SlurmctldHost=localhost
AuthInfo=socket=/run/munge.sock
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmdPidFile=/run/%n.pid
ProctrackType=proctrack/pgid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
KillOnBadExit=1
WaitTime=1
NodeName=node[1-4] NodeHostname=localhost Port=[7001-7004] CPUs=2
PartitionName=all Nodes=ALL Default=YES
`

func startSlurm(t *testing.T) {
	setHosts(t, "127.0.0.1 node1 node2 node3 node4")
	t.Setenv("SLURM_CONF", write(t, "/run/slurm.conf", slurmConf))
	run(t, "mungekey", "--keyfile=/run/munge.key")
	start(t, "munged", "--foreground", "--key-file=/run/munge.key", "--socket=/run/munge.sock",
		"--pid-file=/run/munge.pid", "--seed-file=/run/munge.seed")
	eventually(t, "munged", func() bool { return exec.Command("munge", "-n", "--socket=/run/munge.sock").Run() == nil })
	start(t, "slurmctld", "-D").await("Running as primary")
	for n := range 4 {
		start(t, "slurmd", "-D", "-N", fmt.Sprint("node", n+1))
	}
	eventually(t, "idle nodes", func() bool {
		out, _ := exec.Command("sinfo", "--noheader", "--format=%D %t").Output()
		return string(out) == "4 idle\n"
	})
}

func TestSlurm(t *testing.T) {
	sandboxed(t, func(t *testing.T) {
		script, err := filepath.Abs("../../../deploy/slurm/train.sbatch")
		check(t, err)
		startSlurm(t)
		// The process ends with the job, and has its output and status.
		submit := func(t *testing.T, program ...string) *process {
			t.Chdir(t.TempDir())
			output := write(t, filepath.Join(t.TempDir(), "output"), "")
			p := start(t, append([]string{"sbatch", "--wait", "--output", output, script}, program...)...)
			p.log = output
			return p
		}
		t.Run("undisturbed", func(t *testing.T) { checkKmeans(t, submit(t, "kmeans").reap(0), 8) })
		t.Run("a killed task", func(t *testing.T) {
			job := submit(t, "kmeans")
			job.await(underWay)
			task, _ := findTask(t, "task-0003")
			check(t, syscall.Kill(task, syscall.SIGKILL))
			checkKmeans(t, job.reap(0), 8)
			match(t, `task-0003 died`, job.output())
		})
		t.Run("a killed node", func(t *testing.T) {
			job := submit(t, "kmeans")
			job.await(underWay)
			_, launcher := findTask(t, "task-0005")
			check(t, syscall.Kill(launcher, syscall.SIGKILL))
			checkKmeans(t, job.reap(0), 6)
		})
		t.Run("a job that fails", func(t *testing.T) {
			match(t, `copse: .*-k is 0`, submit(t, "kmeans", "-k", "0").reap(1))
		})
		// This comes last, since the node stays down.
		t.Run("a node that Slurm gives up", func(t *testing.T) {
			job := submit(t, "kmeans")
			job.await(underWay)
			run(t, "scontrol", "update", "NodeName=node3", "State=DOWN", "Reason=test")
			checkKmeans(t, job.reap(0), 6)
		})
	})
}

// findTask returns the process ids of a task and of its copse run.
func findTask(t *testing.T, id string) (task, launcher int) {
	t.Helper()
	processes, err := filepath.Glob("/proc/[0-9]*")
	check(t, err)
	for _, dir := range processes {
		variables, _ := os.ReadFile(dir + "/environ") // it may have exited
		if slices.Contains(strings.Split(string(variables), "\x00"), environ.TaskID+"="+id) {
			task, _ = strconv.Atoi(filepath.Base(dir))
			launcher, _ = strconv.Atoi(match(t, `PPid:\s+(\d+)`, read(t, dir+"/status")))
			return task, launcher
		}
	}
	t.Fatalf("%s is not running", id)
	return 0, 0
}
