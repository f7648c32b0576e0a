package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/copse/copse/internal/text/logging"
)

const (
	// maxBacklog is how many bytes wait for a slow reader before the tasks that write do.
	maxBacklog = 4 << 20
	// maxCrashBacklog bounds what a task that fails again and again can add to that.
	maxCrashBacklog = 64 << 20
	// pieceOverhead is what a queued piece costs beyond its text.
	pieceOverhead = 128
)

// A console merges the tasks' output. Only its own goroutines wait for a reader.
type console struct {
	stdout, stderr outputStream
	// held counts the bytes of all unfinished lines.
	held atomic.Int64
	// written counts the pieces that readers have taken.
	written atomic.Int64
}

// An outputStream is one of the launcher's two streams.
type outputStream struct {
	w       io.Writer
	cursor  *logging.Cursor
	backlog *backlog
}

// newConsole must be followed by close. fail is told of each failed write.
func newConsole(c *Config, fail func(error)) *console {
	stdout, stderr := cmp.Or(c.Stdout, io.Discard), cmp.Or(c.Stderr, io.Discard)
	con := &console{}
	errs := outputStream{stderr, cmp.Or(c.Cursor, new(logging.Cursor)), con.startBacklog(fail, c.Log)}
	outs := outputStream{stdout, errs.cursor, errs.backlog}
	if !sameDestination(stdout, stderr) {
		outs.cursor = new(logging.Cursor)
		if fileInfo(stdout) != nil && fileInfo(stderr) != nil { // other writers may share state
			outs.backlog = con.startBacklog(fail, c.Log)
		}
	}
	con.stdout, con.stderr = outs, errs
	return con
}

func sameDestination(a, b io.Writer) bool {
	return reflect.ValueOf(a).Comparable() && a == b || os.SameFile(fileInfo(a), fileInfo(b))
}

// fileInfo returns nil for a stream that is not an open file.
func fileInfo(stream any) (info os.FileInfo) {
	if file, ok := stream.(*os.File); ok {
		info, _ = file.Stat()
	}
	return info
}

func isTerminal(stream any) bool {
	// Fd would put a pipe into blocking mode.
	info := fileInfo(stream)
	return info != nil && info.Mode()&os.ModeCharDevice != 0 && term.IsTerminal(int(stream.(*os.File).Fd()))
}

// close waits until all output is written, or else until abandon is closed. It reports which.
func (c *console) close(abandon <-chan struct{}) (complete bool) {
	complete = true
	for _, b := range []*backlog{c.stdout.backlog, c.stderr.backlog} {
		b.update(func() { b.closed = true })
		select {
		case <-b.done:
		case <-abandon:
			b.update(func() { b.pieces = nil })
			complete = false
		}
	}
	return complete
}

// An admission says what happens to a task's output when the backlog is full.
type admission int

const (
	// waitForRoom is for a running task, which thus waits for its reader as any program does.
	waitForRoom admission = iota
	// admitAll is for what an ended task has left in its pipe. Its restart must not wait.
	admitAll
	// admitWithinLimit is for a task that has failed again after a restart.
	admitWithinLimit
)

// A backlog holds the output that a reader has yet to take.
type backlog struct {
	log  zerolog.Logger
	done chan struct{} // closed when it is closed and empty

	mu              sync.Mutex
	changed         sync.Cond
	pieces          []queuedPiece
	bytes           int
	closed, dropped bool
}

type queuedPiece struct {
	logging.Piece
	to *outputStream
}

func (p queuedPiece) cost() int { return len(p.Text) + pieceOverhead }

func (c *console) startBacklog(fail func(error), log zerolog.Logger) *backlog {
	b := &backlog{log: log, done: make(chan struct{})}
	b.changed.L = &b.mu
	go func() {
		defer close(b.done)
		for p, ok := b.take(); ok; p, ok = b.take() {
			// It goes on after a failure, so that a stopping task never blocks.
			switch err := p.to.cursor.Write(p.to.w, p.Piece); {
			case errors.Is(err, syscall.EPIPE):
				fail(&InterruptError{Signal: syscall.SIGPIPE})
			case err != nil:
				fail(fmt.Errorf("writing the tasks' output: %w", err))
			}
			c.written.Add(1)
		}
	}()
	return b
}

func (b *backlog) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.changed.Broadcast()
}

// put queues a piece. The rule may be changed meanwhile, through update.
func (b *backlog) put(p queuedPiece, rule *admission) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for *rule == waitForRoom && b.bytes >= maxBacklog {
		b.changed.Wait()
	}
	if *rule == admitWithinLimit && b.bytes >= maxCrashBacklog {
		if !b.dropped {
			b.log.Warn().Msg("dropping the output of tasks that fail repeatedly, because it is not being read")
		}
		b.dropped = true
		return
	}
	if len(b.pieces) == 0 {
		b.changed.Broadcast()
	}
	b.pieces, b.bytes = append(b.pieces, p), b.bytes+p.cost()
}

func (b *backlog) take() (p queuedPiece, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.pieces) == 0 {
		if b.closed {
			return p, false
		}
		b.changed.Wait()
	}
	p, b.pieces[0] = b.pieces[0], queuedPiece{}
	before := b.bytes
	b.pieces, b.bytes = b.pieces[1:], b.bytes-p.cost()
	// Waking every task for every piece would take quadratic time.
	if before >= maxBacklog/2 && b.bytes < maxBacklog/2 {
		b.changed.Broadcast()
	}
	return p, true
}
