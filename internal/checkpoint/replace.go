package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	tempInfix = ".tmp-"
	saveTries = 10
)

// replace puts a new file at path by way of a temporary one. Savers never wait
// for each other, as one of them may be a frozen former leader.
func replace(path string, pieces [][]byte) (err error) {
	dir := filepath.Dir(path)
	if err := makeDir(dir); err != nil {
		return err
	}
	sweep(path) // first, as the save may need the room
	for range saveTries {
		// Another saver's sweep can take the temporary file just before it is
		// held, or just after it is closed.
		if err = writeAndRename(path, pieces); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return err
	}
	return syncDir(dir)
}

func writeAndRename(path string, pieces [][]byte) (err error) {
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+tempInfix+"*")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = temp.Close()
			_ = os.Remove(temp.Name())
		}
	}()
	hold(temp)
	for _, piece := range pieces {
		if _, err := temp.Write(piece); err != nil {
			return err
		}
	}
	if err := temp.Sync(); err != nil {
		return err
	}
	if err := temp.Close(); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// sweep removes the temporary files that killed savers of path have left. What
// it misses, the next sweep will find.
func sweep(path string) {
	dir, prefix := filepath.Dir(path), filepath.Base(path)+tempInfix
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type().IsRegular() && strings.HasPrefix(e.Name(), prefix) {
			removeUnlessHeld(filepath.Join(dir, e.Name()))
		}
	}
}

// makeDir is os.MkdirAll, made durable.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil { // Mkdir would fail the loser of a race
		return err
	}
	return syncDir(parent)
}
