package main

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func saveCSV(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadRowsAsPeopleSaveThem(t *testing.T) {
	want := [][]float64{{1.5, -2}, {3, 4.125}}
	for name, text := range map[string]string{
		"header":                 "x,y\n1.5,-2\n3,4.125\n",
		"no header":              "1.5,-2\n3,4.125",
		"byte-order mark":        "\ufeff1.5,-2\n3,4.125\n",
		"UTF-16":                 "\xff\xfe" + strings.Join(strings.Split("1.5,-2\n3,4.125\n", ""), "\x00") + "\x00",
		"Latin-1 header":         "gr\xf6\xdfe,y\n1.5,-2\n3,4.125\n",
		"CRLF":                   "x,y\r\n1.5,-2\r\n3,4.125\r\n",
		"CR":                     "x,y\r1.5,-2\r3,4.125\r",
		"spaces and quotes":      "\"x, m\", y\n 1.5 , \"-2\"\n\"3\",4.125 \n",
		"empty rows":             "\n,\nx,y\n1.5,-2\n \n3,4.125\n,\n",
		"trailing delimiter":     "x,y,\n1.5,-2,\n3,4.125,\n",
		"semicolons":             "x;y\n1.5;-2\n3;4.125\n",
		"semicolons with commas": "x;y\n1,5;-2\n3;4,125\n",
		"quoted decimal commas":  "\"1,5\",-2\n3,\"4,125\"\n",
		"tabs":                   "x\ty\n1.5\t-2\n3\t4.125\n",
		"title":                  "Survey; 2024,\n\nx,y\n1.5,-2\n3,4.125\n",
		"exponents":              "15e-1,-2.0E+00\n+3,4.125\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readRows(saveCSV(t, text))
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		})
	}
}

func TestReadRowsNamesTheFault(t *testing.T) {
	for _, tc := range []struct{ name, text, want string }{
		{"empty file", "", "no rows"},
		{"only a header", "x,y\n", "no rows"},
		{"bad cell in the first row", "1,oops\n3,4\n", `line 1, column 2: "oops"`},
		{"typo in a lone first cell", "1.5x\n2\n", `line 1, column 1: "1.5x"`},
		{"first row all missing", "NA,NA\n3,4\n", `line 1, column 1: "NA"`},
		{"words below the header", "x,y\nlow,high\n3,4\n", `line 2, column 1: "low"`},
		{"NaN", "x,y\n\n1,NaN\n", `line 3, column 2: "NaN" is not a finite number`},
		{"infinity", "1,2\n-Inf,4\n", `line 2, column 1: "-Inf"`},
		{"overflow", "1,1e999\n", `line 1, column 2: "1e999"`},
		{"empty cell", "1\t\t3\n", "line 1, column 2: the cell is empty"},
		{"short row", "x,y\n1,\n", "line 2, column 2: the row's width is 1"},
		{"long row", "1,2\n3,4,5\n", "line 2, column 3: the row's width is 3"},
		{"one column with decimal commas", "x\n1,5\n", "line 2, column 2: the row's width is 2"},
		{"thousands commas", "1,234\t5\n", `line 1, column 1: "1,234" is not a number with "."`},
		{"thousands points", "1.234;5\n", `line 1, column 1: "1.234" is not a number with ","`},
		{"row numbers", ",x,y\n0,1,2\n", "line 1, column 1: the column has no name"},
		{"column numbers", "0,1,2\n5,6,7\n", "line 1, column 1: 0, 1, 2... may be a header"},
		{"stray quote", "1,2\n3,4\"\n", "line 2, column 4"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			path := saveCSV(t, tc.text)
			rows, err := readRows(path)
			if err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, %v; want an error with the path and %q", rows, err, tc.want)
			}
		})
	}
	if _, err := readRows(filepath.Join(t.TempDir(), "absent.csv")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("absent file: got %v", err)
	}
}

func TestGenerateRowsIsRepeatableAndWhole(t *testing.T) {
	rows := generateRows(100, 3, 4)
	if len(rows) != 100 || !reflect.DeepEqual(rows, generateRows(100, 3, 4)) {
		t.Fatal("two calls did not give the same 100 rows")
	}
	for _, row := range rows {
		if len(row) != 3 {
			t.Fatalf("row %v does not have 3 values", row)
		}
		for _, x := range row {
			if x != math.Trunc(x) || math.Abs(x) > 1000 {
				t.Fatalf("%v is no small whole number", x)
			}
		}
	}
}
