// Kmeans clusters rows with Lloyd's method, and gives the same answer however many
// tasks die or join on the way:
//
//	copse run -n 4 --min 2 --chaos 500ms ./examples/kmeans
//
// Every task has all the rows, and in each round works on its share of them.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

var (
	data       = flag.String("data", "", "a CSV `file` of numbers (default: generated rows)")
	k          = flag.Int("k", 10, "the number of clusters")
	out        = flag.String("out", "", "a JSON `file` for the result (default: standard output)")
	checkpoint = flag.String("checkpoint", "", "a `folder` in which to save progress, and to resume from")
)

// A Model is the shared state: all that a newcomer needs in order to take part.
type Model struct {
	Centers   [][]float64
	Converged bool
	Result    Result
}

// A Result is what the job writes.
type Result struct {
	Iterations int     `json:"iterations"`
	Inertia    float64 `json:"inertia"`
	Sizes      []int   `json:"sizes"`
}

func main() {
	flag.Parse()
	task.Main(run)
}

func run(ctx context.Context, t *task.Task) error {
	rows, err := loadRows()
	if err != nil {
		return err
	}
	model := Model{Centers: slices.Clone(rows[:*k])}
	// A checkpoint resumes only under the codec that wrote it, so this program keeps to Gob.
	options := []task.JoinOption{task.Share(&model, codec.Gob[Model]())}
	if *checkpoint != "" {
		options = append(options, task.Checkpoint(*checkpoint, time.Second, task.Fingerprint(fingerprint(rows, *k))))
	}
	g, err := t.Join(ctx, "kmeans", options...)
	if err != nil {
		return err
	}

	sum := groupcomm.NewAllReduce(g, "totals", groupcomm.Sum[float64]())
	var totals []float64
	for !model.Converged {
		err := g.Round(ctx, func(ctx context.Context) error {
			lo, hi := g.Shard(len(rows))
			return sum.Do(ctx, &totals, model.tally(rows[lo:hi]))
		})
		if err != nil {
			return err
		}
		if math.IsInf(totals[len(totals)-1], 0) {
			return errors.New("the rows are so far apart that their squared distances overflow; scale them down")
		}
		model.update(totals) // the shared state changes only after the commit
		if r := model.Result; g.IsLeader() && (r.Iterations == 1 || r.Iterations%50 == 0 || model.Converged) {
			fmt.Printf("iteration %d: inertia %.0f, group of %d\n", r.Iterations, r.Inertia, g.Size())
		}
	}

	// If the leader dies while it writes, the Round is repeated by its successor.
	return g.Round(ctx, func(context.Context) error {
		if !g.IsLeader() {
			return nil
		}
		return write(model.Result)
	})
}

func loadRows() (rows [][]float64, err error) {
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: name a file with -data", flag.Arg(0))
	case *data == "":
		rows = generateRows(50_000, 16, 10)
	default:
		rows, err = readRows(*data)
	}
	if err == nil && (*k < 1 || *k > len(rows)) {
		err = fmt.Errorf("-k is %d, and must be from 1 to the number of rows, %d", *k, len(rows))
	}
	return rows, err
}

// tally assigns rows to their nearest centers. For each cluster it returns the sum
// of its rows and then their number, and at the very end the inertia.
func (m *Model) tally(rows [][]float64) []float64 {
	width := len(m.Centers[0]) + 1
	totals := make([]float64, len(m.Centers)*width+1)
	for _, row := range rows {
		cluster, distance := m.nearest(row)
		total := totals[cluster*width:]
		for i, x := range row {
			total[i] += x
		}
		total[len(row)]++
		totals[len(totals)-1] += distance
	}
	return totals
}

func (m *Model) nearest(row []float64) (cluster int, squared float64) {
	squared = math.Inf(1)
	for c, center := range m.Centers {
		var d float64
		for i, x := range row {
			d += (x - center[i]) * (x - center[i])
		}
		if d < squared {
			cluster, squared = c, d
		}
	}
	return cluster, squared
}

// update moves each center to the mean of its rows. When none moves, no row can
// change its cluster.
func (m *Model) update(totals []float64) {
	dim := len(m.Centers[0])
	m.Result = Result{Iterations: m.Result.Iterations + 1, Inertia: totals[len(totals)-1]}
	m.Converged = true
	for c, center := range m.Centers {
		total := totals[c*(dim+1):]
		size := total[dim]
		m.Result.Sizes = append(m.Result.Sizes, int(size))
		if size == 0 {
			continue
		}
		mean := make([]float64, dim)
		for i := range mean {
			mean[i] = total[i] / size
		}
		m.Centers[c], m.Converged = mean, m.Converged && slices.Equal(mean, center)
	}
}

func write(r Result) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if *out == "" {
		_, err = fmt.Printf("%s\n", text)
		return err
	}
	return os.WriteFile(*out, append(text, '\n'), 0o666)
}
