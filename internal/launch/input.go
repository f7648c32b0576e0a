package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

// An input gives the launcher's standard input to each start of the first task.
type input interface {
	// open returns the file for one start. stop is called when that process has ended.
	open() (file *os.File, stop func(), err error)
	// replayErr says why another start could not read the input from its beginning, or is nil.
	replayErr() error
	close()
}

// newInput leaves a stream unread for as long as it can, since a task may not want it.
// fail is told if reading fails, which the task would take for the end of its input.
func newInput(source io.Reader, restarts bool, fail func(error)) input {
	file, _ := source.(*os.File)
	switch info := fileInfo(source); {
	case source == nil:
		return &directInput{}
	case isTerminal(source):
		return newTerminalInput(file)
	case info != nil && info.Mode().IsRegular():
		offset, err := file.Seek(0, io.SeekCurrent)
		return &directInput{file: file, rewind: err == nil, offset: offset}
	case info != nil && (!restarts || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0):
		return &directInput{file: file}
	}
	r := &recordedInput{source: source, fail: fail, limit: maxRecorded, chunks: make(chan []byte), closed: make(chan struct{})}
	if !restarts {
		r.stopRecording(errors.New("it was not recorded"))
	}
	return r
}

// A directInput is a file that the task reads for itself. Without a file, the input is empty.
type directInput struct {
	file   *os.File
	rewind bool
	offset int64
}

func (d *directInput) open() (_ *os.File, _ func(), err error) {
	if d.rewind {
		_, err = d.file.Seek(d.offset, io.SeekStart)
	}
	return d.file, func() {}, err
}

func (*directInput) replayErr() error { return nil }
func (*directInput) close()           {}

// feedPipe returns the reading end of a pipe that feed writes to, until it returns or is stopped.
func feedPipe(feed func(ctx context.Context, w io.Writer)) (_ *os.File, stop func(), err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var feeder sync.WaitGroup
	feeder.Go(func() {
		defer w.Close()
		feed(ctx, w)
	})
	return r, func() {
		cancel()
		_, _ = r.Close(), w.Close() // which ends a write that waits
		feeder.Wait()
	}, nil
}

// maxRecorded bounds the temporary file of a recordedInput.
const maxRecorded = 1 << 30

// A recordedInput is a stream that can be read only once. It keeps a copy in a temporary
// file, since a restarted task would otherwise take the rest of the stream for all of it.
type recordedInput struct {
	source io.Reader
	fail   func(error)
	limit  int64

	reading sync.Once
	chunks  chan []byte // closed at the end of the stream
	closed  chan struct{}
	lost    atomic.Pointer[error]

	// One start at a time uses these.
	record *os.File
	size   int64
}

func (r *recordedInput) open() (*os.File, func(), error) {
	// A Read cannot be interrupted, so this goroutine ends when the source next answers.
	r.reading.Do(func() { go r.read() })
	return feedPipe(r.feed)
}

func (r *recordedInput) read() {
	for {
		chunk := make([]byte, 32<<10)
		n, err := r.source.Read(chunk)
		select {
		case r.chunks <- chunk[:n]:
		case <-r.closed:
			return
		}
		if errors.Is(err, io.EOF) {
			close(r.chunks)
			return
		}
		if err != nil {
			r.fail(fmt.Errorf("reading the standard input: %w", err))
			return
		}
	}
}

func (r *recordedInput) feed(ctx context.Context, w io.Writer) {
	if r.size > 0 {
		if _, err := io.Copy(w, io.NewSectionReader(r.record, 0, r.size)); err != nil {
			if ctx.Err() == nil {
				r.fail(fmt.Errorf("replaying the standard input: %w", err))
			}
			return
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case chunk, more := <-r.chunks:
			if !more {
				return
			}
			if err := r.recordChunk(chunk); err != nil {
				r.stopRecording(err)
				r.discard()
			}
			if _, err := w.Write(chunk); err != nil {
				return // the task has ended
			}
		}
	}
}

func (r *recordedInput) recordChunk(chunk []byte) (err error) {
	if len(chunk) == 0 || r.replayErr() != nil {
		return nil
	}
	if r.size+int64(len(chunk)) > r.limit {
		return fmt.Errorf("it is longer than the %d MiB that are kept of a pipe", r.limit>>20)
	}
	if r.record == nil {
		if r.record, err = os.CreateTemp("", "copse-input-"); err != nil {
			return err
		}
		_ = os.Remove(r.record.Name()) // so that a kill leaves nothing behind; Windows refuses
	}
	n, err := r.record.Write(chunk)
	r.size += int64(n)
	return err
}

func (r *recordedInput) stopRecording(why error) { r.lost.Store(&why) }

func (r *recordedInput) replayErr() error {
	if why := r.lost.Load(); why != nil {
		return *why
	}
	return nil
}

func (r *recordedInput) discard() {
	if r.record != nil {
		_, _ = r.record.Close(), os.Remove(r.record.Name())
	}
	r.record, r.size = nil, 0
}

func (r *recordedInput) close() {
	close(r.closed)
	r.discard()
}
