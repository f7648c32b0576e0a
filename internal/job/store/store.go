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
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/copse/copse/internal/boltfile"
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
		if err := boltfile.Create(s.path, nil); err != nil {
			return nil, job.State{}, s.blame(err)
		}
	}
	if err := s.open(false); err != nil {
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

// OpenToRead opens the store of a driver that is not running. It checks only
// what is read, so that a query's time does not grow with the file.
func OpenToRead(dir string) (*Store, error) {
	s := &Store{path: filepath.Join(dir, fileName)}
	return s, s.open(true)
}

// Temporary returns an empty store that lasts until it is closed.
func Temporary() (*Store, error) {
	file, remove, err := temporaryFile()
	if err != nil {
		return nil, fmt.Errorf("making a file for the job's history: %w", err)
	}
	s := &Store{path: file.Name(), remove: remove}
	s.db, err = boltfile.OpenFile(file, bbolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		remove()
		return nil, s.blame(err)
	}
	return s, nil
}

// None returns a store that has no file. Every read and write of it fails.
func None() *Store { return &Store{} }

func (s *Store) open(readOnly bool) (err error) {
	s.db, err = boltfile.Open(s.path, bbolt.Options{ReadOnly: readOnly, Timeout: lockWait})
	if errors.Is(err, boltfile.ErrLocked) {
		err = ErrInUse
	}
	return s.blame(err)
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
			t.fail(boltfile.PutFormat(t.bucket(metaBucket), format))
		}
	})
}

func (s *Store) transact(within func(func(*bbolt.Tx) error) error, work func(*txn)) error {
	if s.db == nil {
		return errors.New("the job keeps no history, since no file could be written")
	}
	return s.blame(boltfile.Guard(func() error {
		return within(func(tx *bbolt.Tx) error {
			t := &txn{tx: tx, history: &wire.HistoryState{}}
			t.begin()
			if t.err == nil {
				work(t)
			}
			return t.err
		})
	}))
}

// begin checks the format, and reads the history's state.
func (t *txn) begin() {
	if first, _ := t.tx.Cursor().First(); first == nil && (t.tx.ID() < firstWrite || t.tx.ID() == firstWrite && t.tx.Writable()) {
		t.createBuckets()
		t.history.CompleteSince = timestamppb.New(time.Now().Truncate(time.Millisecond))
		return
	}
	switch err := boltfile.CheckFormat(t.bucket(metaBucket), format); {
	case errors.Is(err, boltfile.ErrDamaged):
		t.fail(errors.New("it is damaged, or not a Copse driver's file"))
	case err != nil:
		t.fail(err)
	case !t.get(metaBucket, historyKey, t.history):
		t.fail(boltfile.ErrDamaged)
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
