package federate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/copse/copse/groupcomm/federated"
	"github.com/copse/copse/internal/text"
)

// fitted is a model with what it was made from.
type fitted struct {
	model         any
	rows, sources int
	checks        federated.Checks
}

func (f fitted) print(w io.Writer, asJSON bool) error {
	if asJSON {
		return f.printJSON(w)
	}
	var text bytes.Buffer
	t := textTable{tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)}
	switch m := f.model.(type) {
	case *federated.LinearModel:
		t.line("column", "coefficient")
		t.line("(intercept)", m.Intercept)
		for j, name := range m.Columns {
			t.line(name, m.Coefficients[j])
		}
		fmt.Fprintf(t, "\nR² %.6g", m.RSquared)
	case *federated.Components:
		t.line(across("component", numbers(len(m.Variances)))...)
		t.line(across("(variance)", m.Variances)...)
		t.line(across("(share)", m.Shares)...)
		t.byColumn(m.Columns, m.Loadings)
		fmt.Fprint(t, "\nstandardised columns")
	case *federated.Clusters:
		t.line(across("cluster", numbers(m.K))...)
		t.line(across("(size)", m.Sizes)...)
		t.byColumn(m.Columns, m.Centers)
		fmt.Fprintf(t, "\ninertia %.10g after %d iterations", m.Inertia, m.Iterations)
	case *federated.Classifier:
		t.line("column", "weight", "mean", "deviation")
		t.byColumn(m.Columns, [][]float64{m.Weights, m.Means, m.Deviations})
		fmt.Fprintf(t, "\nobjective %.10g, positive for class %v", m.Objective, m.Classes[1])
	}
	fmt.Fprintf(t, "; rows: %d, sources: %d, privacy checks: %d\n", f.rows, f.sources, f.checks.None+f.checks.PrivateAggregation+f.checks.Private)
	if err := t.Flush(); err != nil {
		return err
	}
	_, err := text.WriteTo(w)
	return err
}

func (f fitted) printJSON(w io.Writer) error {
	var object map[string]any
	text, err := json.Marshal(f.model)
	if err == nil {
		err = json.Unmarshal(text, &object)
	}
	if err != nil {
		return err
	}
	object["rows"], object["checks"] = f.rows, f.checks
	return json.NewEncoder(w).Encode(object)
}

type textTable struct{ *tabwriter.Writer }

func (t textTable) line(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch cell := cell.(type) {
		case string: // it may be from a site
			texts[i] = strings.Join(strings.Fields(text.Safe(cell)), " ")
		case float64:
			texts[i] = fmt.Sprintf("% .7g", cell)
		default:
			texts[i] = fmt.Sprintf("% d", cell)
		}
		if _, heading := cell.(string); heading && i > 0 {
			texts[i] = " " + texts[i] // above the place of a sign
		}
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

// byColumn writes a line for each of the data's columns, with its entry in each vector.
func (t textTable) byColumn(names []string, vectors [][]float64) {
	for j, name := range names {
		cells := []any{name}
		for _, vector := range vectors {
			cells = append(cells, vector[j])
		}
		t.line(cells...)
	}
}

func across[T any](title string, values []T) []any {
	cells := []any{title}
	for _, v := range values {
		cells = append(cells, v)
	}
	return cells
}

func numbers(n int) []int {
	from1 := make([]int, n)
	for i := range from1 {
		from1[i] = i + 1
	}
	return from1
}
