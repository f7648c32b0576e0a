package remote

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/transport/control"
)

// maxNotes bounds what waits for a driver that is away. Later notes are dropped.
const maxNotes = 1 << 16

// A notebook holds what a launcher has seen of its processes, until the job's history has it.
type notebook struct {
	added, delivered chan struct{}

	mu        sync.Mutex
	processes map[string]record.Process // each id's latest
	notes     []*wire.RunRecord
}

func newNotebook() *notebook {
	return &notebook{added: make(chan struct{}, 1), delivered: make(chan struct{}, 1), processes: map[string]record.Process{}}
}

func (b *notebook) begin(id string) record.Process {
	p := record.NewProcess(id)
	b.mu.Lock()
	b.processes[id] = p
	b.mu.Unlock()
	b.add(id, func(p record.Process) *wire.RunRecord { return p.Event(history.Started, "") })
	return p
}

func (b *notebook) add(id string, note func(record.Process) *wire.RunRecord) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p, ok := b.processes[id]; ok && len(b.notes) < maxNotes {
		b.notes = append(b.notes, note(p))
		signal(b.added)
	}
}

// undelivered forgets so many notes, and returns the next few.
func (b *notebook) undelivered(delivered int) []*wire.RunRecord {
	const most = 1000
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes = b.notes[delivered:]
	return b.notes[:min(len(b.notes), most)]
}

// deliver runs until ctx ends. A note that arrives twice does no harm.
func (b *notebook) deliver(ctx context.Context, conn *control.Conn) {
	for ctx.Err() == nil {
		notes := b.undelivered(0)
		if len(notes) == 0 {
			select {
			case <-b.added:
			case <-ctx.Done():
			}
		} else if _, err := conn.Note(ctx, connect.NewRequest(&wire.NoteRequest{Changes: notes})); err != nil {
			pause(ctx)
		} else {
			b.undelivered(len(notes))
			signal(b.delivered)
		}
	}
}

// flush waits, for a while, until all notes are delivered.
func (b *notebook) flush(patience time.Duration) {
	for over := time.After(patience); len(b.undelivered(0)) > 0; {
		select {
		case <-b.delivered:
		case <-over:
			return
		}
	}
}
