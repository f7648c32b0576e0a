// Package table reads CSV files of numbers as people save them: with a byte-order
// mark, any line ends, commas, semicolons or tabs, decimal points or commas, spaces
// around cells, empty rows, row numbers and a title above the header. What could mean two things
// is an error.
//
// The text of an error never quotes the file, so it can be shown to someone who may
// not see the data.
package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// MaxColumns is the width of the widest table.
const MaxColumns = 2000

// Options say what is known of a file. What is left zero is worked out from its start.
type Options struct {
	// Separator stands between cells, and Decimal is '.' or ','.
	Separator, Decimal rune
	// Header says whether a line names the columns.
	Header *bool
	// Size, the file's length in bytes, lets the cells be allocated at once.
	Size int64
}

// A Table has at least one row and one column.
type Table struct {
	Columns []Column
	Rows    int
	// Cells holds the numbers row by row. Those of a column with a Flaw are zero.
	Cells []float64
}

// A Column describes one of a table's columns.
type Column struct {
	// Name is from the header, or else "V1", "V2" and so on.
	Name string
	// Flaw is nil for a column of numbers. Otherwise it is about the first cell that
	// is none, which matters only to a caller that wants the column.
	Flaw *Error
	// NameRecurs says that a cell of the column is the same text as its name.
	NameRecurs bool

	// filler says that the column has no name, and so far is empty or numbers the rows, as pandas and R do.
	filler bool
}

// An Error is a problem with a file's contents.
type Error struct {
	// Line and Column count from 1. They are 0 if the problem has no one place.
	Line, Column int
	Problem      string
	// Cell is what stands there. It is no part of the error's text.
	Cell string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Problem
	}
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Problem)
}

// sampleSize is how much of a file shows its layout.
const sampleSize = 256 << 10

// Read reads a table in one pass, and keeps none of its text but the header.
func Read(r io.Reader, o Options) (*Table, error) {
	text := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), sampleSize)
	sample, err := text.Peek(sampleSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.IndexByte(sample, 0) >= 0 {
		return nil, &Error{Problem: "the file is not text; save it as CSV in UTF-8"}
	}
	whole := err != nil
	r = text
	if !bytes.ContainsRune(sample, '\n') {
		sample, r = bytes.ReplaceAll(sample, []byte("\r"), []byte("\n")), transform.NewReader(text, carriageReturns)
	}
	if !whole {
		sample = sample[:bytes.LastIndexByte(sample, '\n')+1]
	}
	l, err := findLayout(sample, o)
	if err != nil {
		return nil, err
	}
	// A tenth more than the sample suggests costs nothing until it is touched.
	cellsPerByte := 1.1 * float64(bytes.Count(sample, []byte("\n"))*len(l.columns)) / float64(len(sample))
	t := &Table{Columns: l.columns, Cells: make([]float64, 0, int(min(cellsPerByte, 0.5)*float64(max(o.Size, 0))))}
	if err := t.fill(newScanner(r, l.separator), l); err != nil {
		return nil, err
	}
	return t, nil
}

var carriageReturns = runes.Map(func(r rune) rune {
	if r == '\r' {
		return '\n'
	}
	return r
})

var errNoRows = &Error{Problem: "the file has no rows of numbers"}

func (t *Table) fill(s *scanner, l layout) error {
	var firstNumber int
	for {
		r, err := s.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if r.line <= l.headerLine {
			continue
		}
		if width := len(t.Columns); r.width > width || len(r.cells) < width {
			return r.errorf(min(r.width, width), "the row's width is %d, and the table's %d", r.width, width)
		}
		if t.Rows == 0 {
			firstNumber, _ = strconv.Atoi(r.cells[0])
		}
		for i := range t.Columns {
			var x float64
			c := &t.Columns[i]
			if c.Flaw != nil {
				c.filler = c.filler && (r.cells[i] == "" || i == 0 && r.cells[i] == strconv.Itoa(firstNumber+t.Rows))
			} else if x, err = l.notations[i].parse(r.cells[i]); err != nil {
				c.Flaw = r.errorf(i, "%v", err)
			}
			if c.Flaw != nil && l.headerLine > 0 && r.cells[i] == c.Name {
				c.NameRecurs = true
			}
			t.Cells = append(t.Cells, x)
		}
		t.Rows++
	}
	if t.Rows == 0 {
		return errNoRows
	}
	t.dropFillers()
	return nil
}

// dropFillers drops the filler columns, and zeroes the other columns that have a flaw.
func (t *Table) dropFillers() {
	kept := t.Cells[:0]
	for row := range slices.Chunk(t.Cells, len(t.Columns)) {
		for i, c := range t.Columns {
			if c.Flaw == nil {
				kept = append(kept, row[i])
			} else if !c.filler {
				kept = append(kept, 0)
			}
		}
	}
	t.Cells, t.Columns = kept, slices.DeleteFunc(t.Columns, func(c Column) bool { return c.filler })
}
