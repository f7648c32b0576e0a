//go:build unix

package launch

import (
	"os"
	"syscall"
)

// userSignals are passed on and mean nothing to the launcher.
var userSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2}

// freezeSignal and thawSignal are for chaos.
var freezeSignal, thawSignal os.Signal = syscall.SIGSTOP, syscall.SIGCONT
