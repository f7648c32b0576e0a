package remote

import (
	"context"

	"connectrpc.com/connect"

	"github.com/copse/copse/internal/protocol/wire"
)

const (
	// maxNotes bounds what waits for a driver that is away. Later notes are dropped.
	maxNotes = 1 << 16
	// maxBatch bounds the notes in one request.
	maxBatch = 1000
)

// deliverNotes passes on to the job's history what the launcher has seen of its processes,
// until the queue is closed. Once ctx has ended it drops them. A note that arrives twice does no harm.
func (d *Driver) deliverNotes(ctx context.Context) {
	for first := range d.notes {
		batch := &wire.NoteRequest{Changes: []*wire.RunRecord{first}}
		for range min(len(d.notes), maxBatch-1) {
			batch.Changes = append(batch.Changes, <-d.notes)
		}
		for ctx.Err() == nil {
			if _, err := d.conn.Note(ctx, connect.NewRequest(batch)); err == nil {
				break
			}
			pause(ctx)
		}
	}
}
