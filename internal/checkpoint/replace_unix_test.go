//go:build unix

package checkpoint

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyTheOwnerMayRead(t *testing.T) {
	f := scratch(t)
	f.Dir = filepath.Join(f.Dir, "new")
	must(t, f.Save(nil))
	for path, want := range map[string]fs.FileMode{f.Dir: 0o700, f.Path(): 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", path, got, want)
		}
	}
}

// Savers share nothing in memory, and a lock belongs to an open file, so
// goroutines meet as processes do.
func TestSaversAtOnce(t *testing.T) {
	const size = 64 << 10
	f := scratch(t)
	f.Dir = filepath.Join(f.Dir, "new", "folder")
	var savers sync.WaitGroup
	for i := range byte(4) {
		savers.Go(func() {
			for range 20 {
				if err := f.Save(bytes.Repeat([]byte{i}, size)); err != nil {
					t.Error(err)
				}
				if state, err := f.Load(); err != nil || len(state) != size || bytes.Count(state, state[:1]) != size {
					t.Errorf("loaded %d bytes, %v; want one saver's state", len(state), err)
				}
			}
		})
	}
	savers.Wait()
	wantFiles(t, f.Dir, 1)
}

func TestOnlyLeftoversAreSwept(t *testing.T) {
	f := scratch(t)
	must(t, os.WriteFile(f.Path()+".backup", nil, 0o600))
	must(t, os.WriteFile(f.Path()+tempInfix+"1", nil, 0o600))
	live, err := os.Create(f.Path() + tempInfix + "2")
	must(t, err)
	hold(live)

	must(t, f.Save(nil))
	wantFiles(t, f.Dir, 3)
	_, err = os.Stat(live.Name())
	must(t, err)

	must(t, live.Close())
	must(t, f.Retire())
	wantFiles(t, f.Dir, 1)
}

func TestFailedSaveKeepsTheFormerFile(t *testing.T) {
	f := scratch(t)
	must(t, f.Save(goldenState))

	var limit unix.Rlimit // on file size, which fails a write midway as a full disk does
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	err := f.Save(make([]byte, 2<<20))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))

	if !errors.Is(err, unix.EFBIG) || !strings.Contains(err.Error(), f.Path()) {
		t.Errorf("saving past the limit: %v", err)
	}
	wantState(t, f, goldenState)
	wantFiles(t, f.Dir, 1)
}

func TestUnreadableIsNotMissing(t *testing.T) {
	f := scratch(t)
	f.Dir = filepath.Join(f.Dir, "a file")
	must(t, os.WriteFile(f.Dir, nil, 0o600))
	if _, err := f.Load(); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Load: %v", err)
	}
	if f.Save(nil) == nil {
		t.Error("Save succeeded")
	}
}
