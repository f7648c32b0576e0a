// Package store keeps a driver's state and its job's history in one bbolt file.
//
// The bucket "meta" holds the format's version, in decimal, under "format". Every
// other value in the file ends in a CRC-32C of its key and itself, and each bucket's
// sequence is one more than the number of those. Numbers in keys are 8 bytes,
// big-endian, and so are times, in Unix milliseconds.
//
//	meta      "job"                    wire.JobState
//	meta      "history"                wire.HistoryState
//	groups    name                     wire.GroupState
//	runs      incarnation              wire.Run
//	endings   task id                  wire.Departure
//
// Those are what recovery needs. The history is in these, and only they are pruned:
//
//	events    number                   wire.Event
//	versions  time, event's number     nothing
//	records   number                   wire.RunRecord
//	by time   time, record's number    a byte: 1 if the run has contributed, plus 2 if it has ended
//	by task   id, 0, time, number      the same
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/copse/copse/internal/job"
	"github.com/copse/copse/internal/protocol/wire"
)

const (
	fileName = "driver.db"
	format   = 2
	// firstWrite is the id that bbolt gives the first transaction that writes.
	firstWrite = 2
	// lockWait covers a killed driver whose process is still being torn down.
	lockWait = time.Second
)

// WarningPrefix begins each warning that a job's records cannot be written.
const WarningPrefix = "the job goes on, but "

// ErrInUse says that a driver has the file.
var ErrInUse = errors.New("another driver is using it")

var errDamaged = errors.New("it is damaged or cut short; restore it from a copy, or move it away to start afresh")

// A Store is an open file, which one driver has at a time. It is safe for concurrent use.
type Store struct {
	db   *bbolt.DB
	path string
	// remove, if set, removes a temporary file.
	remove func()
}

// Open opens or creates the store in a folder, checks all of it, and returns the
// state that it holds. A file that it cannot use is left as it is.
func Open(dir string) (*Store, job.State, error) {
	s := &Store{path: filepath.Join(dir, fileName)}
	if _, err := os.Lstat(s.path); errors.Is(err, fs.ErrNotExist) {
		if err := s.create(); err != nil {
			return nil, job.State{}, s.blame(err)
		}
	}
	if err := s.open(&bbolt.Options{}, openExisting); err != nil {
		return nil, job.State{}, err
	}
	state := job.NewState()
	err := s.view(func(t *txn) {
		t.verify()
		t.loadState(&state)
		t.verifyPages()
	})
	if err != nil {
		_ = s.db.Close()
		return nil, job.State{}, err
	}
	return s, state, nil
}

// create gives a new file its name only once it is whole, so that an empty file is always damage.
func (s *Store) create() error {
	dir := filepath.Dir(s.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, fileName+".new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	db, err := bbolt.Open(file.Name(), 0o600, &bbolt.Options{OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil }})
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	// Unlike a rename, a link cannot replace the file of a driver that was started at the same moment.
	if err := os.Link(file.Name(), s.path); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(file.Name(), s.path) // some file systems have no links
}

// OpenToRead opens the store of a driver that is not running. It checks only
// what is read, so that a query's time does not grow with the file.
func OpenToRead(dir string) (*Store, error) {
	s := &Store{path: filepath.Join(dir, fileName)}
	return s, s.open(&bbolt.Options{ReadOnly: true}, openExisting)
}

// openExisting refuses an empty file, which bbolt would take for a new one.
func openExisting(name string, flag int, mode os.FileMode) (*os.File, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 || !info.Mode().IsRegular() {
		return nil, errDamaged
	}
	return os.OpenFile(name, flag&^os.O_CREATE, mode)
}

// Temporary returns an empty store that lasts until it is closed.
func Temporary() (*Store, error) {
	file, remove, err := temporaryFile()
	if err != nil {
		return nil, fmt.Errorf("making a file for the job's history: %w", err)
	}
	s := &Store{path: file.Name(), remove: remove}
	err = s.open(&bbolt.Options{NoSync: true, NoGrowSync: true}, func(string, int, os.FileMode) (*os.File, error) { return file, nil })
	if err != nil {
		remove()
		return nil, err
	}
	return s, nil
}

// None returns a store that has no file. Every read and write of it fails.
func None() *Store { return &Store{} }

func (s *Store) open(options *bbolt.Options, openFile func(string, int, os.FileMode) (*os.File, error)) error {
	var file *os.File
	options.Timeout = lockWait
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = openFile(name, flag, mode)
		return file, err
	}
	err := s.guard(func() (err error) {
		s.db, err = bbolt.Open(s.path, 0o600, options) // it may hold the job's secret
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			return ErrInUse
		case err != nil && !errors.As(err, new(syscall.Errno)):
			return errDamaged // since the system is not at fault
		}
		return err
	})
	if err != nil && file != nil {
		unlock(file) // a panic in bbolt.Open leaves nothing else to close it by
		_ = file.Close()
	}
	return err
}

// guard runs work on the file. bbolt panics on some damage, and reads past the end
// of a file that is cut short.
func (s *Store) guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = s.blame(errDamaged)
		}
	}()
	return s.blame(work())
}

func (s *Store) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the driver's file, %s: %w", s.path, err)
}

func (s *Store) view(read func(*txn)) error { return s.transact(s.db.View, read) }

// update makes all of the changes durable, or none.
func (s *Store) update(change func(*txn)) error {
	return s.transact(s.db.Update, func(t *txn) {
		change(t)
		t.put(metaBucket, historyKey, t.history)
		if t.err == nil {
			t.fail(t.bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(format))))
		}
	})
}

func (s *Store) transact(within func(func(*bbolt.Tx) error) error, work func(*txn)) error {
	if s.db == nil {
		return errors.New("the job keeps no history, since no file could be written")
	}
	return s.guard(func() error {
		return within(func(tx *bbolt.Tx) error {
			t := &txn{tx: tx, history: &wire.HistoryState{}}
			if t.begin(); t.err == nil {
				work(t)
			}
			return t.err
		})
	})
}

// begin checks the format, and reads the history's state.
func (t *txn) begin() {
	if first, _ := t.tx.Cursor().First(); first == nil && (t.tx.ID() < firstWrite || t.tx.ID() == firstWrite && t.tx.Writable()) {
		t.createBuckets()
		t.history.CompleteSince = timestamppb.New(time.Now().Truncate(time.Millisecond))
		return
	}
	switch meta := t.tx.Bucket([]byte(metaBucket)); {
	case meta == nil || isLooping(meta) || meta.Get(formatKey) == nil:
		t.fail(errors.New("it is damaged, or not a Copse driver's file"))
	case string(meta.Get(formatKey)) != strconv.Itoa(format):
		t.fail(fmt.Errorf("it has format %.20q, and this Copse reads format %d; use the Copse that wrote it", meta.Get(formatKey), format))
	case !t.get(metaBucket, historyKey, t.history):
		t.fail(errDamaged)
	default:
		t.checkBuckets()
	}
}

// Close releases the file.
func (s *Store) Close() error {
	if s.db == nil {
		return nil
	}
	if s.remove != nil {
		defer s.remove()
	}
	return s.db.Close()
}
