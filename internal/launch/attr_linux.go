package launch

import "syscall"

// getTermios is the ioctl that reads a terminal's mode.
const getTermios = syscall.TCGETS

// taskAttr adds Pdeathsig, which covers the moment before the guard hears of a
// task, and a guard that is killed along with the launcher.
func taskAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
