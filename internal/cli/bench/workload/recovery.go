package workload

import (
	"context"
	"os"
	"time"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

// Recovery is the name of the workload that RunRecovery times.
const Recovery = "recovery"

// roundsBeforeKill warms the job up.
const roundsBeforeKill = 1000

// RunRecovery is one task's part in a job whose rank 1 kills itself. The leader
// reports the time from the start of the last Round before that to the end of the
// slowest survivor's next.
func RunRecovery(ctx context.Context, t *task.Task, report func(Result) error) error {
	// On Linux the first FindProcess starts a child to test the kernel, which is no part of a recovery.
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return err
	}
	g, err := t.Join(ctx, "bench")
	if err != nil {
		return err
	}
	// The tasks share a host, and so a clock.
	clock := groupcomm.NewAllReduce(g, "clock", groupcomm.Scalar(groupcomm.Max[int64]()))
	var latest, before int64
	readClocks := func(ctx context.Context) error { return clock.Do(ctx, &latest, time.Now().UnixNano()) }

	for round, size := 0, g.Size(); g.Size() == size; round++ {
		before = latest
		if round == roundsBeforeKill && g.Rank() == 1 {
			return self.Kill()
		}
		if err := g.Round(ctx, readClocks); err != nil {
			return err
		}
	}
	if err := readClocks(ctx); err != nil || !g.IsLeader() {
		return err
	}
	return report(Result{Microseconds: float64(latest-before) / 1e3})
}
