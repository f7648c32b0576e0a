//go:build !linux

package store

import "os"

// temporaryFile returns a new file, and how to remove it once it is closed.
func temporaryFile() (file *os.File, remove func(), err error) {
	if file, err = os.CreateTemp("", "copse-history-"); err != nil {
		return nil, nil, err
	}
	if os.Remove(file.Name()) == nil { // on Unix, so that not even a kill leaves it behind
		return file, func() {}, nil
	}
	return file, func() { _ = os.Remove(file.Name()) }, nil
}
