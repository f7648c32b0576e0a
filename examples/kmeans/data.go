package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// generateRows returns n points in overlapping blobs, the same on every task.
// They are small whole numbers, so their sums are exact in any order.
func generateRows(n, dim, clusters int) [][]float64 {
	random := rand.New(rand.NewPCG(1, 2))
	centers := make([]int, clusters*dim)
	for i := range centers {
		centers[i] = random.IntN(20)
	}
	rows := make([][]float64, n)
	for i := range rows {
		center := centers[random.IntN(clusters)*dim:]
		rows[i] = make([]float64, dim)
		for j := range dim {
			rows[i][j] = float64(center[j] + random.IntN(50) + random.IntN(50))
		}
	}
	return rows
}

// readRows reads a CSV file of numbers, with or without a header.
func readRows(path string) ([][]float64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	rows, err := parseRows(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rows, nil
}

var (
	lineEnd = regexp.MustCompile(`\r\n?`)
	// value matches what is meant as data, however badly, and so is no name.
	value = regexp.MustCompile(`(?i)^(\PL*\d.*|\PL+|\W?(nan|n/?a|null|none|inf|infinity))$`)
	// decimal matches a number whose mark cannot separate thousands, as in 1,234.
	decimal = regexp.MustCompile(`^[-+]?((0?|\d{4,})[.,]\d+|\d+[.,](\d\d?|\d{4,}|\d+[eE].+))$`)
)

// A record is a line that is not blank, without its trailing empty cells.
type record struct {
	line  int
	cells []string
}

func (r record) errorf(i int, format string, args ...any) error {
	return fmt.Errorf("line %d, column %d: %s", r.line, i+1, fmt.Sprintf(format, args...))
}

func parseRows(text []byte) ([][]float64, error) {
	records, delimiter, err := readRecords(text)
	if err != nil {
		return nil, err
	}
	start := slices.IndexFunc(records, func(r record) bool { return slices.ContainsFunc(r.cells, value.MatchString) })
	if start < 0 {
		return nil, errors.New("no rows of numbers")
	}
	// The header is the widest line above the data; what is above it is a title.
	first := records[0]
	if start > 0 {
		first = slices.MaxFunc(records[:start], func(a, b record) int { return len(a.cells) - len(b.cells) })
		records = slices.DeleteFunc(records, func(r record) bool { return r.line <= first.line })
		if i := slices.Index(first.cells, ""); i >= 0 {
			return nil, first.errorf(i, "the column has no name; name it, or remove it if it numbers the rows")
		}
	} else if len(first.cells) > 2 && countsFromZero(first.cells) {
		return nil, first.errorf(0, "0, 1, 2... may be a header or data; put names in its place, or above it")
	}

	mark := decimalMark(records, delimiter)
	rows := make([][]float64, len(records))
	for n, r := range records {
		if got, want := len(r.cells), len(first.cells); got != want {
			return nil, r.errorf(min(got, want), "the row's width is %d, but that of line %d is %d", got, first.line, want)
		}
		rows[n] = make([]float64, len(r.cells))
		for i, cell := range r.cells {
			if rows[n][i], err = parseNumber(cell, mark); err != nil {
				return nil, r.errorf(i, "%v", err)
			}
		}
	}
	return rows, nil
}

func readRecords(text []byte) (records []record, delimiter rune, err error) {
	text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	if err != nil {
		return nil, 0, err
	}
	text = lineEnd.ReplaceAll(text, []byte("\n"))
	reader := csv.NewReader(bytes.NewReader(text))
	// The last line shows the delimiter best, for a title may contain anything.
	text = bytes.TrimSpace(text)
	last := text[bytes.LastIndexByte(text, '\n')+1:]
	if i := bytes.IndexAny(last, ";\t"); i >= 0 {
		reader.Comma = rune(last[i])
	}
	reader.TrimLeadingSpace = reader.Comma != '\t' // it would swallow empty cells
	reader.FieldsPerRecord = -1
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records, reader.Comma, nil
		} else if err != nil {
			return nil, 0, err
		}
		width := 0
		for i := range cells {
			if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
				width = i + 1
			}
		}
		if line, _ := reader.FieldPos(0); width > 0 {
			records = append(records, record{line, cells[:width]})
		}
	}
}

// countsFromZero recognises the header that pandas gives unnamed columns.
func countsFromZero(cells []string) bool {
	for i, cell := range cells {
		if cell != strconv.Itoa(i) {
			return false
		}
	}
	return true
}

// decimalMark returns the mark of the first number that leaves no doubt, or
// else the one that is usual with the delimiter.
func decimalMark(records []record, delimiter rune) string {
	for _, r := range records {
		for _, cell := range r.cells {
			if i := strings.IndexAny(cell, ".,"); i >= 0 && decimal.MatchString(cell) {
				return cell[i : i+1]
			}
		}
	}
	if delimiter == ';' {
		return ","
	}
	return "."
}

func parseNumber(cell, mark string) (float64, error) {
	if cell == "" {
		return 0, errors.New("the cell is empty")
	}
	if strings.ContainsAny(strings.ReplaceAll(cell, mark, ""), ".,") {
		return 0, fmt.Errorf("%q is not a number with %q as its decimal mark and no thousands separator", cell, mark)
	}
	x, err := strconv.ParseFloat(strings.Replace(cell, mark, ".", 1), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, fmt.Errorf("%q is not a finite number", cell)
	}
	return x, nil
}
