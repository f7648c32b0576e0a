// Package boltfile opens bbolt files safely. Left to itself, bbolt takes an empty file
// for a new one, panics on some damage, and reads past the end of a file that is cut
// short. Here all of those are ErrDamaged, and the file is left as it is.
package boltfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// The errors of this package are phrased to follow the name of the file.
var (
	ErrDamaged = errors.New("it is damaged or cut short; restore it from a copy, or move it away to start afresh")
	ErrLocked  = errors.New("another process keeps it locked")
)

// Create makes a file and its folder, and runs fill, unless it is nil, as the file's first
// transaction. The file gets its name only once it is whole, so an empty file is always damage.
// If another process has created the file meanwhile, that one stays.
func Create(path string, fill func(*bbolt.Tx) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, filepath.Base(path)+".new-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	db, err := OpenFile(draft, bbolt.Options{})
	if err != nil {
		return err
	}
	if fill != nil {
		err = db.Update(fill)
	}
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(draft.Name(), path) // some file systems have no links
}

// Open opens a file that exists. It returns ErrLocked if another process has the file
// for longer than the options' Timeout.
func Open(path string, options bbolt.Options) (*bbolt.DB, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 || !info.Mode().IsRegular() {
		return nil, ErrDamaged
	}
	flag := os.O_RDWR
	if options.ReadOnly {
		flag = os.O_RDONLY
	}
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, err
	}
	return OpenFile(file, options)
}

// OpenFile is Open for a file that is open already, and may be new. It closes the file if it fails.
func OpenFile(file *os.File, options bbolt.Options) (db *bbolt.DB, err error) {
	options.OpenFile = func(string, int, os.FileMode) (*os.File, error) { return file, nil }
	err = Guard(func() (err error) {
		db, err = bbolt.Open(file.Name(), 0o600, &options)
		return err
	})
	if err == nil {
		return db, nil
	}
	unlock(file) // a panic in bbolt.Open leaves nothing else to close it by
	_ = file.Close()
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrLocked
	case !errors.As(err, new(syscall.Errno)):
		return nil, ErrDamaged // since the system is not at fault
	}
	return nil, err
}

// Guard runs a transaction, and turns a panic or a memory fault in it into ErrDamaged.
func Guard(transaction func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = ErrDamaged
		}
	}()
	return transaction()
}

// Readable is false for a bucket that is missing, and for a small one whose only page
// is not a leaf, in which a cursor would loop for ever.
func Readable(b *bbolt.Bucket) bool {
	return b != nil && (b.Root() != 0 || b.Stats().InlineBucketInuse > 0)
}

// FormatKey is where a file's meta bucket has the version of its format, in decimal.
const FormatKey = "format"

// PutFormat stores the version of a file's format.
func PutFormat(meta *bbolt.Bucket, format int) error {
	return meta.Put([]byte(FormatKey), []byte(strconv.Itoa(format)))
}

// CheckFormat refuses a file of another format. It returns ErrDamaged if the file names none.
func CheckFormat(meta *bbolt.Bucket, format int) error {
	if !Readable(meta) || meta.Get([]byte(FormatKey)) == nil {
		return ErrDamaged
	}
	if found := meta.Get([]byte(FormatKey)); string(found) != strconv.Itoa(format) {
		return fmt.Errorf("it has format %.20q, and this Copse reads format %d; use the Copse that wrote it", found, format)
	}
	return nil
}
