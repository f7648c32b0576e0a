//go:build unix

package checkpoint

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// changeTime returns when a file last changed. Unlike the time of modification, no program can set it back.
func changeTime(path string) int64 {
	var info unix.Stat_t
	_ = unix.Stat(path, &info) // zero is then as good a time as any
	return info.Ctim.Nano()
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
