//go:build unix

package e2e

import (
	"testing"
	"time"

	"github.com/copse/copse/groupcomm"
)

func TestStepsGoOnWithoutTheDriverAndRecoveryAwaitsIt(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 3, Min: 2, Dir: t.TempDir()})
	j.start("a", "b", "c")
	j.settle("a", "b", "c")
	j.driver.kill()
	j.tasks["c"].order(advance)

	j.tasks["a"].kill()
	j.startDriver()
	j.settle("b", "c")
	j.start("a")
	j.finish("a", "b", "c")
	j.wantMembers("a b c", "b c", "a b c")
	wantMentions(t, j.agreedLog()[0].Outcome, "a died")
}

func TestRestartedDriverCostsNoVersion(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 2, Dir: t.TempDir()})
	j.start("a", "b")
	j.settle("a", "b")
	j.driver.kill()
	j.startDriver()
	j.finish("a", "b")
	j.wantMembers("a b")
}

func TestTasksThatFinishWaitForTheDriver(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 3, Dir: t.TempDir()})
	j.start("a", "b", "c")
	j.settle("a", "b", "c")
	j.driver.kill()
	j.tasks["a"].order(stop)
	j.startDriver()
	j.wantSuccess("a", "b", "c")
}

func TestDriverIsLostAfterThePatience(t *testing.T) {
	t.Parallel()
	j := startJob(t, driverPart{Tasks: 3, Min: 1, Patience: 500 * time.Millisecond})
	j.start("a", "b", "c")
	j.settle("a", "b", "c")
	j.driver.kill()
	j.tasks["c"].kill()
	for _, id := range []string{"a", "b"} {
		j.tasks[id].wantError(groupcomm.ErrDriverLost, "out of reach for 500ms")
	}
}
