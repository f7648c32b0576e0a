//go:build unix

package checkpoint

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// abandoned is the age that marks a leftover on a file system without locks.
const abandoned = 10 * time.Minute

// hold keeps sweeps away from f until it is closed, or its process dies.
func hold(f *os.File) { _ = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

func removeUnlessHeld(path string) {
	f, err := os.Open(path)
	if err != nil {
		return
	}
	defer f.Close()
	if err := unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return
	} else if err != nil {
		if info, err := f.Stat(); err != nil || time.Since(info.ModTime()) < abandoned {
			return
		}
	}
	_ = os.Remove(path)
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	err = d.Sync()
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some network file systems cannot
	}
	return err
}
