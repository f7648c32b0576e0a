package logging

import (
	"bytes"
	"io"
	"slices"
	"sync"
)

// A Cursor keeps apart the lines of several sources that write to one file. It knows
// whose line is unfinished, and ends that line before another source writes.
type Cursor struct {
	mu   sync.Mutex
	open any // the source of the unfinished line, or nil
}

// A Piece is text from one source: whole lines, or a part of one line.
type Piece struct {
	// Source is a pointer that stands for the writer.
	Source any
	// Label goes before the text, unless that carries on the file's unfinished line.
	Label, Text []byte
	// Continues says that the beginning of the line was in an earlier piece.
	Continues bool
}

// Write writes a piece in one call of w.Write.
func (c *Cursor) Write(w io.Writer, p Piece) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := p.Text
	switch {
	case c.open == p.Source:
	case p.Continues && len(bytes.Trim(text, "\r\n")) == 0:
		return nil // another source has ended the line already
	case c.open != nil:
		text = slices.Concat([]byte("\n"), p.Label, text)
	case len(p.Label) > 0:
		text = slices.Concat(p.Label, text)
	}
	c.open = p.Source
	if bytes.HasSuffix(text, []byte("\n")) {
		c.open = nil
	}
	_, err := w.Write(text)
	return err
}

// Writer returns a source whose writes go to w.
func (c *Cursor) Writer(w io.Writer) io.Writer { return &source{c, w} }

type source struct {
	cursor *Cursor
	w      io.Writer
}

func (s *source) Write(text []byte) (int, error) {
	return len(text), s.cursor.Write(s.w, Piece{Source: s, Text: text})
}
