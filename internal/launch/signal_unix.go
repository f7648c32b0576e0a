//go:build unix

package launch

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// userSignals are passed on and mean nothing to the launcher.
var userSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2}

// freezeSignal and thawSignal are for chaos.
var freezeSignal, thawSignal os.Signal = syscall.SIGSTOP, syscall.SIGCONT

// taskGroups holds the process groups of all tasks that this process runs. It is
// global because being suspended is.
var taskGroups = struct {
	sync.Mutex
	pgids map[int]bool
}{pgids: map[int]bool{}}

// ForwardSuspend makes Ctrl-Z suspend the tasks along with this process, and fg or bg
// resume them. It lasts for the life of the process, because Go cannot give SIGTSTP its
// default action back.
func ForwardSuspend() { forwardSuspend() }

var forwardSuspend = sync.OnceFunc(func() {
	if signal.Ignored(syscall.SIGTSTP) {
		return
	}
	suspended, resumed := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(suspended, syscall.SIGTSTP)
	signal.Notify(resumed, syscall.SIGCONT)
	go func() {
		for {
			select {
			case <-resumed: // after a SIGSTOP, which the tasks did not get from here
			case <-suspended:
				suspend(resumed)
				select {
				case <-suspended: // a copy of the same request
				default:
				}
			}
		}
	}()
})

// suspend holds the lock throughout, so that no task starts and is missed. The tasks
// get the signal that the terminal would have sent them, which they may pass on in turn.
func suspend(resumed <-chan os.Signal) {
	taskGroups.Lock()
	defer taskGroups.Unlock()
	for pgid := range taskGroups.pgids {
		signalGroup(pgid, syscall.SIGTSTP)
	}
	if len(resumed) == 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may signal itself
	}
	<-resumed
	for pgid := range taskGroups.pgids {
		signalGroup(pgid, syscall.SIGCONT)
	}
}
