//go:build unix

package launch

import (
	"os"
	"syscall"
)

// userSignals are passed on and mean nothing to the launcher.
var userSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2}
