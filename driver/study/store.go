package study

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// A store is a study's folder, with a bbolt file in it. The bucket "meta" holds the
// format's version, in decimal, under "format", and a header under "study". The
// bucket "trials" holds each Trial under its number. Those values are JSON behind
// its CRC-32, and integers are four bytes, big-endian.
//
// The file is open only during a transaction, since bbolt lets nobody read it
// meanwhile. A second file is locked for as long as a process has the study open.
type store string

type header struct {
	Record
	// Count shows if trials are missing.
	Count int `json:"count"`
}

const (
	fileName, lockName = "study.db", "study.lock"
	format             = 1
	// claimWait covers a killed process that is still being torn down, and fileWait
	// another's transaction.
	claimWait, fileWait = time.Second, time.Minute
)

var (
	metaBucket, trialBucket = []byte("meta"), []byte("trials")
	formatKey, studyKey     = []byte("format"), []byte("study")

	errDamaged = errors.New("it is damaged or cut short; restore it from a copy, or remove its folder to start afresh")
)

// Read returns the record of a study in dir, even while another process runs it.
// If there is none, the error matches fs.ErrNotExist.
func Read(dir, name string) (*Record, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	s := store(filepath.Join(dir, name))
	r, err := s.load()
	if err != nil {
		return nil, err
	}
	lock := flock.New(s.path(lockName), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if free, err := lock.TryRLock(); free || err != nil {
		r.interrupt()
	}
	return r, nil
}

// List returns the names of the studies in dir, in order.
func List(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(dir, entry.Name(), fileName)); err == nil {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (s store) path(name string) string { return filepath.Join(string(s), name) }

// claim makes the folder, and keeps other processes from running its study.
func (s store) claim() (*flock.Flock, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), claimWait)
	defer cancel()
	lock := flock.New(s.path(lockName))
	_, err := lock.TryLockContext(ctx, claimWait/50)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the study in %s is running already", s)
	}
	return lock, err
}

// checkPresent refuses a file that is missing or empty, in whose place bbolt would begin a new one.
func (s store) checkPresent() error {
	info, err := os.Stat(s.path(fileName))
	if err == nil && (info.Size() == 0 || !info.Mode().IsRegular()) {
		return s.blame(fileName, errDamaged)
	}
	return err
}

func (s store) load() (*Record, error) {
	if err := s.checkPresent(); err != nil {
		return nil, err
	}
	var h header
	return &h.Record, s.transact(fileName, false, func(tx *bbolt.Tx) error {
		meta, trials := tx.Bucket(metaBucket), tx.Bucket(trialBucket)
		if !isWhole(meta) || meta.Get(formatKey) == nil {
			return errDamaged
		}
		if found := string(meta.Get(formatKey)); found != strconv.Itoa(format) {
			return fmt.Errorf("it has format %.20q, and this Copse reads format %d; use the Copse that wrote it, or a newer one", found, format)
		}
		if !isWhole(trials) || !decode(meta.Get(studyKey), &h) {
			return errDamaged
		}
		for number := 1; number <= h.Count; number++ {
			var t Trial
			if !decode(trials.Get(word(uint32(number))), &t) || t.Number != number || len(t.Workers) == 0 {
				return errDamaged
			}
			h.Trials = append(h.Trials, t)
		}
		return nil
	})
}

// isWhole is false for a small bucket whose one page is no leaf, from which bbolt would never come back.
func isWhole(b *bbolt.Bucket) bool {
	return b != nil && (b.Root() != 0 || b.Stats().InlineBucketInuse > 0)
}

// create stores a new study. The file gets its name only once it is whole.
func (s store) create(r *Record) error {
	const draft = fileName + ".new"
	if err := os.RemoveAll(s.path(draft)); err != nil {
		return err
	}
	if err := s.write(draft, r, nil); err != nil {
		return err
	}
	return os.Rename(s.path(draft), s.path(fileName))
}

// save makes the record's header and some of its trials durable, all or none.
func (s store) save(r *Record, numbers []int) error {
	if err := s.checkPresent(); err != nil {
		return err
	}
	return s.write(fileName, r, numbers)
}

func (s store) write(name string, r *Record, numbers []int) error {
	return s.transact(name, true, func(tx *bbolt.Tx) error {
		meta, metaErr := tx.CreateBucketIfNotExists(metaBucket)
		trials, trialsErr := tx.CreateBucketIfNotExists(trialBucket)
		if err := errors.Join(metaErr, trialsErr); err != nil {
			return err
		}
		h := header{*r, len(r.Trials)}
		h.Trials = nil
		errs := []error{meta.Put(formatKey, []byte(strconv.Itoa(format))), put(meta, studyKey, h)}
		for _, number := range numbers {
			errs = append(errs, put(trials, word(uint32(number)), r.Trials[number-1]))
		}
		return errors.Join(errs...)
	})
}

func (s store) transact(name string, write bool, body func(*bbolt.Tx) error) (err error) {
	// bbolt panics on some damage, and reads past the end of a file that is cut short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	var file *os.File
	defer func() {
		if recover() != nil {
			unlock(file) // a panic in bbolt.Open leaves nothing else to close it by
			_ = file.Close()
			err = errDamaged
		}
		if err != nil {
			err = s.blame(name, err)
		}
	}()
	options := &bbolt.Options{ReadOnly: !write, Timeout: fileWait, OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}}
	db, err := bbolt.Open(s.path(name), 0o600, options)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return errors.New("another process keeps it locked")
	case err != nil && !errors.As(err, new(syscall.Errno)):
		return errDamaged // since the system is not at fault
	case err != nil:
		return err
	}
	defer db.Close()
	if write {
		return db.Update(body)
	}
	return db.View(body)
}

func (s store) blame(name string, err error) error {
	return fmt.Errorf("the study's file, %s: %w", s.path(name), err)
}

func word(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func put(bucket *bbolt.Bucket, key []byte, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, append(word(crc32.ChecksumIEEE(text)), text...))
}

func decode(stored []byte, value any) bool {
	return len(stored) > 4 && binary.BigEndian.Uint32(stored) == crc32.ChecksumIEEE(stored[4:]) && json.Unmarshal(stored[4:], value) == nil
}
