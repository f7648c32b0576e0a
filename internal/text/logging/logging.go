// Package logging makes the logger of a Copse process, and keeps a log that nobody
// reads from blocking those who write to it.
package logging

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
)

// A Stream is a process's standard error. Writing to it never waits for its reader.
type Stream struct {
	*Queue
	// Cursor is for others who write to the same file.
	Cursor Cursor
	file   *os.File
}

// Open returns a Stream that writes to a file. Flush it before the process exits.
func Open(file *os.File) *Stream {
	s := &Stream{file: file}
	s.Queue = &Queue{w: s.Cursor.Writer(file)}
	return s
}

// Logger returns a logger that writes to the stream, and is called before any write.
// The format is "text" or "json", and the level is zerolog's name for one. Empty
// strings mean text and info.
func (s *Stream) Logger(format, level string) (zerolog.Logger, error) {
	least, err := zerolog.ParseLevel(cmp.Or(level, "info"))
	if err != nil {
		return zerolog.Nop(), fmt.Errorf("unknown log level %q: choose debug, info, warn or error", level)
	}
	if format != "" && format != "text" && format != "json" {
		return zerolog.Nop(), fmt.Errorf("unknown log format %q: choose text or json", format)
	}
	plain := !isatty.IsTerminal(s.file.Fd()) || os.Getenv("NO_COLOR") != ""
	loggerTo := func(w io.Writer) zerolog.Logger {
		if format != "json" {
			w = zerolog.ConsoleWriter{Out: w, NoColor: plain, TimeFormat: time.TimeOnly}
		}
		return zerolog.New(w).Level(least).With().Timestamp().Logger()
	}
	s.direct = loggerTo(s.w)
	return loggerTo(s.Queue), nil
}
