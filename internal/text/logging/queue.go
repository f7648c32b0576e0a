package logging

import (
	"bytes"
	"io"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	// maxQueued bounds the bytes that wait for a reader. Later entries are dropped.
	maxQueued = 1 << 20
	// Those who log spend at most one part in waitShare of any waitWindow on waiting.
	waitShare, waitWindow = 10, 500 * time.Millisecond
	// flushTime is how long Flush waits for a reader.
	flushTime = time.Second
)

// A Queue passes a log's entries on to a writer that may block. Write waits a moment
// for its entry, so that a log which is being read stays in order with the rest of the
// program's output, and is complete after a crash.
type Queue struct {
	w io.Writer
	// direct writes to w without the queue. It reports dropped entries.
	direct zerolog.Logger

	mu      sync.Mutex
	entries []entry
	queued  int
	// drained is nil unless a goroutine is writing, which closes it as it ends.
	drained chan struct{}
	// paidUntil rations waiting, as a token bucket does: each wait moves it forward by
	// waitShare times its length, and nobody waits once it has reached the present.
	paidUntil time.Time
}

type entry struct {
	text         []byte
	droppedAfter int
}

// Write queues one entry. It never fails.
func (q *Queue) Write(text []byte) (int, error) {
	drained, allowance := q.add(text)
	if allowance <= 0 {
		return len(text), nil
	}
	began := time.Now()
	select {
	case <-drained:
	case <-time.After(allowance):
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.paidUntil = q.paidUntil.Add(waitShare * min(time.Since(began), allowance))
	return len(text), nil
}

// add returns how long its caller may wait, which is not at all behind other entries.
func (q *Queue) add(text []byte) (drained <-chan struct{}, allowance time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queued >= maxQueued {
		q.entries[len(q.entries)-1].droppedAfter++
		return nil, 0
	}
	q.entries, q.queued = append(q.entries, entry{text: bytes.Clone(text)}), q.queued+len(text)
	if q.drained != nil {
		return nil, 0
	}
	q.drained = make(chan struct{})
	go q.drain()
	if oldest := time.Now().Add(-waitWindow); q.paidUntil.Before(oldest) {
		q.paidUntil = oldest
	}
	return q.drained, time.Since(q.paidUntil) / waitShare
}

func (q *Queue) drain() {
	for e, ok := q.next(); ok; e, ok = q.next() {
		_, _ = q.w.Write(e.text) // there is nowhere else to report a failure
		if e.droppedAfter > 0 {
			q.direct.Warn().Int("lines", e.droppedAfter).Msg("part of the log was dropped, because it was not being read")
		}
	}
}

func (q *Queue) next() (e entry, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) == 0 {
		close(q.drained)
		q.entries, q.drained = nil, nil
		return e, false
	}
	e, q.entries[0] = q.entries[0], entry{}
	q.entries, q.queued = q.entries[1:], q.queued-len(e.text)
	return e, true
}

// Drained returns a channel that is closed once the queue is empty.
func (q *Queue) Drained() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.drained != nil {
		return q.drained
	}
	empty := make(chan struct{})
	close(empty)
	return empty
}

// Flush waits until the queue is empty, but for no more than a second. A write that is
// blocked cannot be interrupted, and so keeps its goroutine.
func (q *Queue) Flush() {
	select {
	case <-q.Drained():
	case <-time.After(flushTime):
	}
}
