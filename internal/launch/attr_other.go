//go:build unix && !linux

package launch

import "syscall"

func taskAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
