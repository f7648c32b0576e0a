package commit

import (
	"testing"

	"github.com/copse/copse/topology"
)

func TestRestartDoesNotDisturbARunningVersion(t *testing.T) {
	s := trio(t)
	s.restart()
	s.pass(2 * Grace)
	s.step()
	s.wantVersion("a", "1: *a b c")
}

func TestReportMadeWhileTheDriverWasDownStartsACut(t *testing.T) {
	s := trio(t)
	s.abort("b")
	s.task("b").Status() // lost with the stream
	s.restart()
	s.wantStep("b", "ABORTED: b gave up")
}

func TestLeaversCommitOutlastsARestart(t *testing.T) {
	s := trio(t)
	s.vote()
	s.task("c").Commit([]byte("sum"), 0)
	s.task("b").deaf = true
	s.leave(topology.Left, "c")
	s.task("b").deaf = false
	s.restart()
	s.wantStep("b", "committed sum")
}

func TestDecisionOutlastsARestartAndItsOnlyWitness(t *testing.T) {
	s := trio(t)
	s.vote()
	s.task("a").Commit([]byte("sum"), 0)
	s.abort("b")
	s.task("b").deaf = true
	s.settle()
	s.kill("a")
	s.task("b").deaf = false
	s.restart()
	s.wantStep("b", "committed sum")
}

func TestExpelledMemberLearnsWhyFromARestartedDriver(t *testing.T) {
	s := trio(t)
	s.disconnect("c")
	s.abort("a")
	s.settle()
	s.pass(Grace)
	s.task("c").offline = false
	s.restart()
	s.wantOut("c", "EXPELLED: c was expelled (it did not answer the driver for 10s)")
}

func TestEndingOutlastsARestart(t *testing.T) {
	s := running(t, sized(2, 2, 2), shared, "a", "b")
	s.kill("b")
	s.update()
	s.pass(patience)
	s.restart()
	s.join("late")
	s.wantOut("late", "TOO_FEW_TASKS: it needs 2 and has 1: b died")
}
