// Package checkpoint is the file in which a group's leader saves its shared
// state.
//
// The file is named SLUG-HASH.checkpoint. SLUG is the start of the group's name,
// made safe for any file system, and HASH the first 8 bytes of the name's
// SHA-256, in hex. Format 1 is:
//
//	magic     "copse checkpoint\x00"
//	format    4 bytes: 1
//	group     field
//	count     8 bytes
//	arguments count fields
//	type      field: File.State
//	payload   field
//	checksum  4 bytes: the CRC-32C of all that comes before
//
// Numbers are big-endian. A field is an 8-byte length and that many arbitrary
// bytes. Every later format will start with the same magic and its own number.
package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxSlug = 40

// File names one group's checkpoint, and says what it must have been saved with.
// Its methods may run at once, in any number of processes.
type File struct {
	Dir, Group string
	// Args are the program's arguments.
	Args []string
	// State describes the state's type and codec.
	State string
}

// Path is where the file is, whether or not it exists.
func (f File) Path() string {
	slug := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, f.Group)
	hash := sha256.Sum256([]byte(f.Group))
	return filepath.Join(f.Dir, fmt.Sprintf("%.*s-%x.checkpoint", maxSlug, slug, hash[:8]))
}

// Save replaces the file, atomically and durably, and creates Dir if need be.
// After a failure or a crash the file is whole: the former one or the new.
func (f File) Save(state []byte) error {
	if err := replace(f.Path(), f.encode(state)); err != nil {
		return fmt.Errorf("cannot save checkpoint %s: %w", f.Path(), err)
	}
	return nil
}

// Load returns the saved state. The error is fs.ErrNotExist only if there is no
// file. One that is damaged, or was not saved by an equal File, is refused and
// left as it is.
func (f File) Load() (state []byte, err error) {
	data, err := os.ReadFile(f.Path())
	if err != nil {
		return nil, fmt.Errorf("cannot read checkpoint: %w", err)
	}
	saved, state, err := decode(data)
	if err == nil {
		err = f.accept(saved)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use checkpoint %s: %w, or move the file away to start afresh", f.Path(), err)
	}
	return state, nil
}

func (f File) accept(saved File) error {
	switch {
	case saved.Group != f.Group:
		return fmt.Errorf("it was saved by group %q, and this is group %q; put this group's own in its place", saved.Group, f.Group)
	case !slices.Equal(saved.Args, f.Args):
		return fmt.Errorf("it was saved with the arguments %q, and this run has %q; run with the same arguments", saved.Args, f.Args)
	case saved.State != f.State:
		return fmt.Errorf("it holds a state of type %q, and this program shares %q; run the program that saved it", saved.State, f.State)
	}
	return nil
}

// Retire removes the file, if there is one, so that the next run starts afresh.
func (f File) Retire() error {
	path := f.Path()
	sweep(path)
	err := os.Remove(path)
	if err == nil {
		err = syncDir(filepath.Dir(path))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot retire checkpoint %s: %w; remove it, or the next run will resume from it", path, err)
	}
	return nil
}
