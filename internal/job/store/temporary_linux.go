package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// temporaryFile returns a file in memory, since a container may have no folder that can be written.
func temporaryFile() (file *os.File, remove func(), err error) {
	const name = "copse-history"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), func() {}, nil
}
