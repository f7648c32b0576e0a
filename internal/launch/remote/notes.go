package remote

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/transport/control"
)

// maxNotes bounds what waits for a driver that is away. Later notes are dropped.
const maxNotes = 1 << 16

// A noteQueue holds what a launcher has seen of its processes, until the job's history has it.
type noteQueue struct {
	added, delivered chan struct{}

	mu    sync.Mutex
	notes []*wire.RunRecord
}

func newNoteQueue() *noteQueue {
	return &noteQueue{added: make(chan struct{}, 1), delivered: make(chan struct{}, 1)}
}

func (q *noteQueue) add(note *wire.RunRecord) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if note != nil && len(q.notes) < maxNotes {
		q.notes = append(q.notes, note)
		signal(q.added)
	}
}

// undelivered forgets so many notes, and returns the next few.
func (q *noteQueue) undelivered(delivered int) []*wire.RunRecord {
	const most = 1000
	q.mu.Lock()
	defer q.mu.Unlock()
	q.notes = q.notes[delivered:]
	return q.notes[:min(len(q.notes), most)]
}

// deliver runs until ctx ends. A note that arrives twice does no harm.
func (q *noteQueue) deliver(ctx context.Context, conn *control.Conn) {
	for ctx.Err() == nil {
		notes := q.undelivered(0)
		if len(notes) == 0 {
			select {
			case <-q.added:
			case <-ctx.Done():
			}
			continue
		}
		if _, err := conn.Note(ctx, connect.NewRequest(&wire.NoteRequest{Changes: notes})); err != nil {
			pause(ctx)
			continue
		}
		q.undelivered(len(notes))
		signal(q.delivered)
	}
}

// flush waits, for a while, until all notes are delivered.
func (q *noteQueue) flush(patience time.Duration) {
	for over := time.After(patience); len(q.undelivered(0)) > 0; {
		select {
		case <-q.delivered:
		case <-over:
			return
		}
	}
}
