//go:build unix && !linux

package launch

import "syscall"

// getTermios is the ioctl that reads a terminal's mode.
const getTermios = syscall.TIOCGETA

func taskAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
