package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"
	"slices"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/copse/copse/internal/boltfile"
	"github.com/copse/copse/internal/protocol/wire"
)

type bucket string

const (
	metaBucket   bucket = "meta"
	groupBucket  bucket = "groups"
	runBucket    bucket = "runs"
	endingBucket bucket = "endings"

	eventBucket   bucket = "events"
	versionBucket bucket = "versions"
	recordBucket  bucket = "records"
	timeBucket    bucket = "by time"
	taskBucket    bucket = "by task"
)

var (
	stateBuckets   = []bucket{groupBucket, runBucket, endingBucket}
	historyBuckets = []bucket{eventBucket, versionBucket, recordBucket, timeBucket, taskBucket}
	allBuckets     = slices.Concat([]bucket{metaBucket}, stateBuckets, historyBuckets)

	jobKey, historyKey = []byte("job"), []byte("history")
)

// A txn is a transaction that checks what it reads, and counts what it writes. Its
// first error ends its iterators, and fails the whole.
type txn struct {
	tx      *bbolt.Tx
	history *wire.HistoryState
	err     error
}

func (t *txn) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// bucket returns nil only in a file to which nothing has been written.
func (t *txn) bucket(name bucket) *bbolt.Bucket { return t.tx.Bucket([]byte(name)) }

func (t *txn) createBuckets() {
	for i := 0; i < len(allBuckets) && t.tx.Writable() && t.err == nil; i++ {
		b, err := t.tx.CreateBucket([]byte(allBuckets[i]))
		t.fail(err)
		if err == nil {
			t.fail(b.SetSequence(1))
		}
	}
}

// checkBuckets notices one that is lost, which to bbolt is merely missing or empty.
func (t *txn) checkBuckets() {
	for _, name := range allBuckets {
		b := t.bucket(name)
		if !boltfile.Readable(b) {
			t.fail(boltfile.ErrDamaged)
			return
		}
		if first, _ := b.Cursor().First(); (first == nil) != (b.Sequence() == 1) {
			t.fail(boltfile.ErrDamaged)
		}
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// unseal returns a stored value without its checksum.
func (t *txn) unseal(key, sealed []byte) []byte {
	n := len(sealed) - crc32.Size
	if n < 0 || binary.BigEndian.Uint32(sealed[n:]) != checksum(key, sealed[:n]) {
		t.fail(boltfile.ErrDamaged)
		return nil
	}
	return sealed[:n]
}

func (t *txn) decode(value []byte, into proto.Message) {
	if proto.Unmarshal(value, into) != nil {
		t.fail(boltfile.ErrDamaged)
	}
}

// get reports whether it has found the key and read its value.
func (t *txn) get(name bucket, key []byte, into proto.Message) bool {
	b := t.bucket(name)
	if b == nil {
		return false
	}
	sealed := b.Get(key)
	if sealed != nil {
		t.decode(t.unseal(key, sealed), into)
	}
	return sealed != nil && t.err == nil
}

// put deletes the key if the message is a nil pointer.
func (t *txn) put(name bucket, key []byte, message proto.Message) {
	if !message.ProtoReflect().IsValid() {
		t.delete(name, key)
		return
	}
	value, err := proto.Marshal(message)
	t.fail(err)
	t.putBytes(name, key, value)
}

func (t *txn) putBytes(name bucket, key, value []byte) {
	if b := t.bucket(name); t.err == nil {
		sealed := binary.BigEndian.AppendUint32(value, checksum(key, value))
		t.count(name, b, key, sealed)
		t.fail(b.Put(key, sealed))
	}
}

func (t *txn) delete(name bucket, key []byte) {
	if b := t.bucket(name); t.err == nil {
		t.count(name, b, key, nil)
		t.fail(b.Delete(key))
	}
}

// count precedes a change of a key's value. Nil is none.
func (t *txn) count(name bucket, b *bbolt.Bucket, key, after []byte) {
	before := b.Get(key)
	switch {
	case before == nil && after != nil:
		t.fail(b.SetSequence(b.Sequence() + 1))
	case before != nil && after == nil:
		t.fail(b.SetSequence(b.Sequence() - 1))
	}
	if slices.Contains(historyBuckets, name) {
		t.history.Bytes += size(key, after) - size(key, before)
	}
}

func size(key, sealed []byte) int64 {
	if sealed == nil {
		return 0
	}
	return int64(len(key) + len(sealed))
}

// ascending yields a bucket's keys and values from a key on.
func (t *txn) ascending(name bucket, from []byte) iter.Seq2[[]byte, []byte] {
	return t.walk(name, func(c *bbolt.Cursor) ([]byte, []byte) { return c.Seek(from) }, (*bbolt.Cursor).Next)
}

// descending yields those below a key.
func (t *txn) descending(name bucket, below []byte) iter.Seq2[[]byte, []byte] {
	first := func(c *bbolt.Cursor) ([]byte, []byte) {
		if key, _ := c.Seek(below); key == nil {
			return c.Last()
		}
		return c.Prev()
	}
	return t.walk(name, first, (*bbolt.Cursor).Prev)
}

func (t *txn) walk(name bucket, first, next func(*bbolt.Cursor) (key, sealed []byte)) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		b := t.bucket(name)
		if b == nil {
			return
		}
		c := b.Cursor()
		for key, sealed := first(c); key != nil; key, sealed = next(c) {
			if value := t.unseal(key, sealed); t.err != nil || !yield(key, value) {
				return
			}
		}
	}
}

// verify reads the whole file, since bbolt itself checks only its first two pages.
func (t *txn) verify() {
	var total int64
	for _, name := range slices.Concat(stateBuckets, historyBuckets) {
		var last []byte
		sequence := uint64(1)
		for key, value := range t.ascending(name, nil) {
			if bytes.Compare(last, key) >= 0 {
				t.fail(boltfile.ErrDamaged)
			}
			last, sequence = key, sequence+1
			if slices.Contains(historyBuckets, name) {
				total += int64(len(key) + len(value) + crc32.Size)
			}
		}
		if b := t.bucket(name); b != nil && b.Sequence() != sequence {
			t.fail(boltfile.ErrDamaged)
		}
	}
	if total != t.history.Bytes {
		t.fail(boltfile.ErrDamaged)
	}
}

// verifyPages checks that no page is both free and in use. It is safe only once
// all pages have been read, since its goroutine has no guard against faults.
func (t *txn) verifyPages() {
	// bbolt would list all the pages that one claims to span, however many.
	for id, pages := 2, int(t.tx.Size())/t.tx.DB().Info().PageSize; id < pages && t.err == nil; id++ {
		page, err := t.tx.Page(id)
		t.fail(err)
		if err == nil && page.Type != "free" {
			id += page.OverflowCount
			if id >= pages || page.OverflowCount < 0 {
				t.fail(boltfile.ErrDamaged)
			}
		}
	}
	if t.err != nil {
		return
	}
	for range t.tx.Check() {
		t.fail(boltfile.ErrDamaged)
	}
}

func numberKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// timeKey ends an index's key. No record is from before 1970.
func timeKey(prefix []byte, ms int64, number uint64) []byte {
	return slices.Concat(prefix, numberKey(uint64(max(ms, 0))), numberKey(number))
}

func splitTimeKey(key []byte) (ms int64, number uint64) {
	key = key[len(key)-16:]
	return int64(binary.BigEndian.Uint64(key)), binary.BigEndian.Uint64(key[8:])
}

func taskPrefix(id string) []byte { return append([]byte(id), 0) }
