package store

import (
	"math"
	"time"

	"github.com/copse/copse/internal/boltfile"
	"github.com/copse/copse/internal/protocol/wire"
)

// maxPruned bounds the work of one Prune, during which nothing else is written.
const maxPruned = 2000

// Prune deletes the oldest events and records, until none is from before a time
// and they take no more than so many bytes. It reports whether it must run again.
func (s *Store) Prune(before time.Time, bytes int64) (more bool, err error) {
	due := func(t *txn) (remove func()) {
		ms, remove := t.oldest()
		if t.err != nil || ms >= before.UnixMilli() && t.history.Bytes <= bytes {
			return nil
		}
		return remove
	}
	// Most of the time there is nothing to do, which should cost no write.
	if err := s.view(func(t *txn) { more = due(t) != nil }); err != nil || !more {
		return false, err
	}
	err = s.update(func(t *txn) {
		for range maxPruned {
			remove := due(t)
			more = remove != nil
			if !more {
				return
			}
			remove()
		}
	})
	return more && err == nil, err
}

// oldest returns the time of the oldest event or record, and how to delete that.
func (t *txn) oldest() (ms int64, remove func()) {
	ms = math.MaxInt64
	for _, value := range t.ascending(eventBucket, nil) {
		e := &wire.Event{}
		t.decode(value, e)
		ms, remove = millis(e.Time), func() {
			t.delete(eventBucket, numberKey(e.Number))
			t.delete(versionBucket, timeKey(nil, ms, e.Number))
			t.moveEdge(ms + 1)
		}
		break
	}
	for key := range t.ascending(timeBucket, nil) {
		if at, number := splitTimeKey(key); at < ms {
			ms, remove = at, func() {
				r := &wire.RunRecord{}
				if !t.get(recordBucket, numberKey(number), r) {
					t.fail(boltfile.ErrDamaged)
				}
				t.unindex(r)
				t.delete(recordBucket, numberKey(number))
				t.moveEdge(ms + 1)
			}
		}
		break
	}
	return ms, remove
}
