//go:build unix

package launch

import (
	"encoding/gob"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// A guardMessage is what the launcher tells its guard. One field is set.
type guardMessage struct {
	Started, Ended int    // a task's process group
	BuildDir       string // to remove
}

// Guard is the main function of a guard process, which clears up after a launcher
// that died. It learns the tasks' process groups from in, the launcher's pipe.
// When that ends it kills them, and removes the program if [Build] made it.
func Guard(in io.Reader) {
	signal.Ignore(stopSignals...) // a kill by name is meant for the launcher
	var dir string
	groups := make(map[int]bool)
	for dec := gob.NewDecoder(in); ; {
		var n guardMessage
		if dec.Decode(&n) != nil {
			break
		}
		switch {
		case n.Started != 0:
			groups[n.Started] = true
		case n.Ended != 0:
			delete(groups, n.Ended)
		default:
			dir = n.BuildDir
		}
	}
	for pgid := range groups {
		signalGroup(pgid, syscall.SIGKILL)
	}
	_ = os.RemoveAll(dir) // nobody is left to tell
}

// A guard is the launcher's end of a guard process. The zero value does nothing.
type guard struct {
	cmd  *exec.Cmd
	pipe io.Closer    // the guard acts when it closes
	enc  *gob.Encoder // safe for concurrent use
}

// startGuard does not wait for the process: messages wait in the pipe.
func startGuard(argv []string, buildDir string) (*guard, error) {
	if len(argv) == 0 {
		return &guard{}, nil
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of a kill of our group
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g := &guard{cmd: cmd, pipe: in, enc: gob.NewEncoder(in)}
	g.send(guardMessage{BuildDir: buildDir})
	return g, nil
}

func (g *guard) send(n guardMessage) {
	if g.cmd != nil {
		_ = g.enc.Encode(n) // losing the guard is no reason to lose the job
	}
}

// stop ends the guard without letting it act, for the program may run again.
func (g *guard) stop() {
	if g.cmd != nil {
		_ = g.cmd.Process.Kill()
		_ = g.cmd.Wait()
	}
}
