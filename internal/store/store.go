// Package store keeps a driver's state in a bbolt file.
//
// The bucket "meta" holds the format's version, in decimal, under "format", and
// a wire.JobState under "job". The others hold protocol buffers too: "groups" a
// wire.GroupState by name, "runs" a wire.Run by incarnation (16 hex digits), and
// "endings" a wire.Departure by task id.
package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/wire"
)

const (
	fileName = "driver.db"
	format   = 1
	// lockWait covers a killed driver whose process is still being torn down.
	lockWait = time.Second
)

var (
	metaBucket, groupBucket, runBucket, endingBucket = []byte("meta"), []byte("groups"), []byte("runs"), []byte("endings")
	formatKey, jobKey                                = []byte("format"), []byte("job")
)

// State is a driver's state or, given to Save, the part of it that has changed.
type State struct {
	Job    *wire.JobState
	Groups map[string]*wire.GroupState
	// Runs has nil for a run that is to be deleted.
	Runs map[uint64]*wire.Run
	// Endings holds how each task id last ended.
	Endings map[string]*wire.Departure
}

// NewState returns a state with nothing in it.
func NewState() State {
	return State{Groups: map[string]*wire.GroupState{}, Runs: map[uint64]*wire.Run{}, Endings: map[string]*wire.Departure{}}
}

// A Store is an open file. One driver has it at a time.
type Store struct{ db *bbolt.DB }

// Open opens or creates the store in a folder, and returns what it holds. A file
// that it cannot read is left as it is.
func Open(dir string) (*Store, State, error) {
	s, state := &Store{}, NewState()
	path := filepath.Join(dir, fileName)
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = s.open(path, &state)
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = errors.New("another driver is using it")
	}
	if err != nil {
		if s.db != nil {
			_ = s.db.Close()
		}
		return nil, State{}, fmt.Errorf("the driver's state, %s: %w", path, err)
	}
	return s, state, nil
}

func (s *Store) open(path string, state *State) (err error) {
	// bbolt panics on some damage, and reads past the end of a file that is cut short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	var file *os.File
	defer func() {
		if recover() != nil {
			_ = file.Close() // a panic in bbolt.Open leaves nothing else to close it by
			err = errors.New("it is damaged or cut short; restore it from a copy, or start afresh in another folder")
		}
	}()
	options := &bbolt.Options{Timeout: lockWait, OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}}
	// The file holds the job's secret.
	if s.db, err = bbolt.Open(path, 0o600, options); err != nil {
		return err
	}
	return s.db.View(func(tx *bbolt.Tx) error {
		if first, _ := tx.Cursor().First(); first == nil {
			return nil
		}
		return load(tx, state)
	})
}

func load(tx *bbolt.Tx, state *State) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil || meta.Get(formatKey) == nil {
		return errors.New("it is not a Copse driver's file")
	}
	if found := string(meta.Get(formatKey)); found != strconv.Itoa(format) {
		return fmt.Errorf("it has format %.20q, and this Copse reads format %d; use the Copse that wrote it, or a newer one", found, format)
	}
	state.Job = &wire.JobState{}
	return errors.Join(
		proto.Unmarshal(meta.Get(jobKey), state.Job),
		each(tx, groupBucket, func(g *wire.GroupState) { state.Groups[g.Name] = g }),
		each(tx, runBucket, func(r *wire.Run) { state.Runs[r.Peer.GetIncarnation()] = r }),
		each(tx, endingBucket, func(d *wire.Departure) { state.Endings[d.Id] = d }),
	)
}

func each[T any, M interface {
	*T
	proto.Message
}](tx *bbolt.Tx, name []byte, keep func(M)) error {
	bucket := tx.Bucket(name)
	if bucket == nil {
		return nil
	}
	return bucket.ForEach(func(_, value []byte) error {
		message := M(new(T))
		err := proto.Unmarshal(value, message)
		keep(message)
		return err
	})
}

// Save makes the changes durable, all of them or none.
func (s *Store) Save(changes State) error {
	if changes.Job == nil && len(changes.Groups)+len(changes.Runs)+len(changes.Endings) == 0 {
		return nil
	}
	err := s.db.Update(func(tx *bbolt.Tx) error {
		var errs []error
		if changes.Job != nil {
			errs = append(errs, put(tx, metaBucket, jobKey, changes.Job))
			errs = append(errs, tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(format))))
		}
		for name, group := range changes.Groups {
			errs = append(errs, put(tx, groupBucket, []byte(name), group))
		}
		for incarnation, run := range changes.Runs {
			errs = append(errs, put(tx, runBucket, fmt.Appendf(nil, "%016x", incarnation), run))
		}
		for id, ending := range changes.Endings {
			errs = append(errs, put(tx, endingBucket, []byte(id), ending))
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return fmt.Errorf("saving the driver's state in %s: %w", s.db.Path(), err)
	}
	return nil
}

// put deletes the key if the message is a nil pointer.
func put(tx *bbolt.Tx, name, key []byte, message proto.Message) error {
	bucket, err := tx.CreateBucketIfNotExists(name)
	if err != nil {
		return err
	}
	if !message.ProtoReflect().IsValid() {
		return bucket.Delete(key)
	}
	value, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return bucket.Put(key, value)
}

// Close releases the file.
func (s *Store) Close() error { return s.db.Close() }
