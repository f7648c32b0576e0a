//go:build unix

package launch

import (
	"os"
	"os/exec"
	"syscall"
)

// A tree is a process and its descendants: here, a process group.
type tree struct {
	pgid  int
	guard *guard
}

func startTree(cmd *exec.Cmd, g *guard) (*tree, error) {
	cmd.SysProcAttr = taskAttr()
	taskGroups.Lock()
	defer taskGroups.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	taskGroups.pgids[cmd.Process.Pid] = true
	g.send(guardMessage{Started: cmd.Process.Pid})
	return &tree{pgid: cmd.Process.Pid, guard: g}, nil
}

func (t *tree) signal(sig os.Signal) {
	if sig, ok := sig.(syscall.Signal); ok {
		signalGroup(t.pgid, sig)
	}
}

// close kills what is left of the tree.
func (t *tree) close() {
	signalGroup(t.pgid, syscall.SIGKILL)
	t.guard.send(guardMessage{Ended: t.pgid})
	taskGroups.Lock()
	defer taskGroups.Unlock()
	delete(taskGroups.pgids, t.pgid)
}

func signalGroup(pgid int, sig syscall.Signal) {
	if pgid > 1 { // kill takes 0 for our own group, and -1 for every process
		_ = syscall.Kill(-pgid, sig) // the group may be empty
	}
}
