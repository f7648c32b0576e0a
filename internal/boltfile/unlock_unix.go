//go:build unix

package boltfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// unlock frees a file's lock, which a mapping of it would hold on to after it is closed.
func unlock(file *os.File) { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) }
