package federated

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/copse/copse/groupcomm/federated/internal/algebra"
	"github.com/copse/copse/groupcomm/federated/internal/disclosure"
	"github.com/copse/copse/groupcomm/federated/internal/privacy"
	"github.com/copse/copse/groupcomm/federated/table"
)

// read loads a file into v.
func (w *worker) read(ctx context.Context, v *variable, r Request) (*Schema, error) {
	file, err := w.folder.Open(r.Name)
	if err != nil {
		return nil, dataFree(err)
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // a long read ends with the step
	w.readings++
	v.files, v.file, v.label = []string{r.Name}, w.number(file.Info), privacy.OfFile(file.Level(), w.readings, 0)
	if r.Kind == ReadFrame && v.label.Unreleasable() {
		return nil, w.release(v, v.label, "schema")
	}
	t, err := file.Table()
	if bad, ok := errors.AsType[*table.Error](err); ok && bad.Line > 0 && file.Level() != privacy.None {
		return nil, redacted{err, "a line does not fit the table; the site's log tells its owner which, and why"}
	} else if err != nil {
		return nil, dataFree(err)
	}
	v.label = privacy.OfFile(file.Level(), w.readings, t.Rows).Requiring(w.MinRows)
	if !v.label.Unreleasable() {
		served, err := w.admit(v, t)
		if err != nil {
			return nil, err
		}
		t = served.Table
		if v.label.Aggregable() {
			v.verdict = w.screen(served)
		}
	}
	v.View, v.columns = algebra.Of(mat.NewDense(t.Rows, len(t.Columns), t.Cells)), t.Columns
	if r.Kind == ReadMatrix {
		return nil, v.checkNumeric()
	}
	schema := &Schema{File: v.file, Rows: t.Rows}
	for _, c := range t.Columns {
		schema.Columns = append(schema.Columns, Column{c.Name, c.Flaw == nil})
	}
	counted, err := privacy.Aggregates.Apply(v.label)
	if err != nil {
		return nil, err
	}
	return schema, w.release(v, counted, "schema")
}

// A servedTable is what a file held when the site read it.
type servedTable struct {
	*disclosure.Rows
	name string
	file int
	// verdict is nil unless the table has been read under PrivateAggregation.
	verdict *disclosure.Verdict
}

// admit records a table, unless the difference from an earlier one could give protected rows away.
func (w *worker) admit(v *variable, t *table.Table) (*servedTable, error) {
	next := &servedTable{Rows: &disclosure.Rows{Table: t}, name: v.files[0], file: v.file}
	var same *servedTable
	for _, earlier := range w.served {
		switch {
		case earlier.Equal(next.Rows):
			same = earlier
		case earlier.verdict == nil && !v.label.Aggregable():
		case earlier.Overlaps(next.Rows, w.MinRows):
			return nil, denial{fmt.Errorf("it shares most of its rows with %q as the site read that before, and the difference "+
				"could give the other rows away; use only one version of a table", earlier.name)}
		}
	}
	if same != nil {
		return same, nil
	}
	// A public file that keeps changing must not fill the memory.
	w.served = slices.DeleteFunc(w.served, func(s *servedTable) bool { return s.file == v.file && s.verdict == nil })
	w.served = append(w.served, next)
	return next, nil
}

// screen returns a table's verdict. The first time, it tells the owner which rows are the cause.
func (w *worker) screen(s *servedTable) *disclosure.Verdict {
	if s.verdict != nil {
		return s.verdict
	}
	s.verdict = disclosure.Screen(s.Table, w.MinRows)
	for _, f := range s.verdict.Withheld {
		event := w.Log.Warn().Str("file", s.name).Str("column", f.Column).Int("row", f.Row)
		if len(f.With) > 0 {
			event.Strs("compared-with", f.With)
		}
		event.Msg("withholding a column in which a few rows stand out")
	}
	return s.verdict
}

// number returns a file's number, from 1, which is the same under all its names.
func (w *worker) number(file fs.FileInfo) int {
	if at := slices.IndexFunc(w.opened, func(other fs.FileInfo) bool { return os.SameFile(file, other) }); at >= 0 {
		return at + 1
	}
	w.opened = append(w.opened, file)
	return len(w.opened)
}

// checkNumeric reports the first flaw in some of a frame's columns, or in all if none is named.
func (v *variable) checkNumeric(columns ...int) error {
	for i, c := range v.columns {
		if c.Flaw == nil || len(columns) > 0 && !slices.Contains(columns, i) {
			continue
		}
		err := fmt.Errorf("%s: %w (the column is %q)", v.files[0], c.Flaw, c.Name)
		if v.label.Level() == privacy.None {
			return dataFree(err)
		}
		// That one line has a gap is a fact about that row.
		return redacted{err, fmt.Sprintf("%s: column %q does not hold only numbers; exclude it, or ask the site's owner, whose log gives the line", v.files[0], c.Name)}
	}
	return nil
}
