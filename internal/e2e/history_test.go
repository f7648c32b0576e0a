//go:build linux

package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/job/store"
	"github.com/copse/copse/task"
)

var driverKills = flag.Int("driver-kills", 10, "how often TestKilledDriverLosesNothingThatItAcknowledged kills")

// receipts hold what tasks have been told is stored.
type receipts struct {
	mu       sync.Mutex
	outcomes []string // by task id
	versions []uint64
	news     chan struct{}
}

func TestKilledDriverLosesNothingThatItAcknowledged(t *testing.T) {
	t.Parallel()
	for _, historyOnly := range []bool{false, true} {
		t.Run(fmt.Sprint("history only: ", historyOnly), func(t *testing.T) {
			j := startJob(t, driverPart{Tasks: 1, Max: 8, Dir: t.TempDir(), HistoryOnly: historyOnly})
			r, random, midWrite := &receipts{news: make(chan struct{})}, rand.New(rand.NewPCG(1, 2)), 0
			stop := r.startTasks(t, j, "first")
			for kill := range *driverKills {
				for range 1 + random.IntN(4) {
					select {
					case <-r.news:
					case <-time.After(patience):
						t.Fatalf("no task finishes after %d kills", kill)
					}
				}
				if awaitWrite(j.driver.cmd.Process.Pid) {
					midWrite++
				}
				j.driver.kill()
				<-j.driver.exited
				r.check(t, j.part.Dir)
				if j.startDriver(); historyOnly { // its tasks end with it
					stop()
					stop = r.startTasks(t, j, fmt.Sprint(kill))
				}
			}
			stop()
			t.Logf("%d kills, %d of them seen in mid-write; %d outcomes and %d versions", *driverKills, midWrite, len(r.outcomes), len(r.versions))
		})
	}
}

// startTasks keeps short-lived tasks coming. Under a driver that resumes, they join one that stays.
func (r *receipts) startTasks(t *testing.T, j *job, batch string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var tasks sync.WaitGroup
	address, began := j.address, make(chan struct{})
	run := func(id string, stays bool) task.Result {
		return task.Run(ctx, task.Config{ID: id, Driver: address, Job: jobName, Secret: secret}, func(ctx context.Context, self *task.Task) error {
			if j.part.HistoryOnly {
				return nil
			}
			g, err := self.Join(ctx, "g", task.Stateless())
			if err != nil {
				return err
			}
			r.mu.Lock()
			r.versions = append(r.versions, g.Topology().Version)
			r.mu.Unlock()
			if stays {
				close(began)
			}
			for ; stays && err == nil; time.Sleep(time.Millisecond) {
				_, err = g.UpdateTopology(ctx)
			}
			return err
		})
	}
	if !j.part.HistoryOnly {
		tasks.Go(func() { run("stays", true) })
		<-began
	}
	for lane := range 3 {
		tasks.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if id := fmt.Sprint(batch, "-", lane, "-", n); run(id, false).Outcome == history.Completed {
					r.mu.Lock()
					r.outcomes = append(r.outcomes, id)
					r.mu.Unlock()
					select {
					case r.news <- struct{}{}:
					default:
					}
				}
			}
		})
	}
	t.Cleanup(tasks.Wait)
	return cancel
}

// awaitWrite reports whether it saw the process writing or syncing a file. On a quick
// file system, that may never show.
func awaitWrite(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/syscall", pid))
	for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
		for _, path := range threads {
			text, _ := os.ReadFile(path)
			first, _, _ := strings.Cut(string(text), " ")
			if call, _ := strconv.Atoi(first); call == unix.SYS_FDATASYNC || call == unix.SYS_PWRITE64 {
				return true
			}
		}
	}
	return false
}

func (r *receipts) check(t *testing.T, dir string) {
	s, _, err := store.Open(dir)
	check(t, err)
	defer s.Close()
	answer, err := s.Reader(0).Answer(history.Query{})
	check(t, err)
	outcomes, versions := map[string]history.Outcome{}, map[uint64]int{}
	for run, err := range answer.Runs {
		check(t, err)
		outcomes[run.Task] = run.Outcome
	}
	for topology, err := range answer.Topologies {
		check(t, err)
		versions[topology.Version]++
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range r.outcomes {
		if outcomes[id] != history.Completed {
			t.Fatalf("%s was told that its outcome is stored, and its record says %q", id, outcomes[id])
		}
	}
	for _, version := range r.versions {
		if versions[version] != 1 {
			t.Fatalf("version %d was announced, and has %d records", version, versions[version])
		}
	}
}
