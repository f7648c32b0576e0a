package federated

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
	"github.com/copse/copse/topology"
)

// A harness is three sites, a, b and c, and a coordinator.
type harness struct {
	*testing.T
	ctx   context.Context
	sites map[string]*Site
	shape topology.Shape
	// served holds what each site's Serve returned.
	served map[string]*error
}

var siteNames = []string{"a", "b", "c"}

func newHarness(t *testing.T) *harness {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	l := &harness{T: t, ctx: ctx, sites: map[string]*Site{}, shape: topology.Shape{Flat: true}, served: map[string]*error{}}
	for _, name := range siteNames {
		l.sites[name], l.served[name] = &Site{Data: t.TempDir(), Functions: StandardFunctions()}, new(error)
	}
	return l
}

// write gives a data file metadata that says nothing, so that the site serves it.
func (l *harness) write(site, name, text string) Source {
	l.writeBare(site, name+".mtd", "{}")
	return l.writeBare(site, name, text)
}

func (l *harness) writeBare(site, name, text string) Source {
	if err := os.WriteFile(filepath.Join(l.sites[site].Data, name), []byte(text), 0o600); err != nil {
		panic(err)
	}
	return Source{site, name}
}

// save writes rows with the columns c0, c1 and so on. The level "" leaves the default.
func (l *harness) save(site, name, level string, x mat.Matrix) Source {
	rows, cols := x.Dims()
	var text strings.Builder
	for i := -1; i < rows; i++ {
		for j := range cols {
			if i < 0 {
				fmt.Fprintf(&text, "c%d,", j)
			} else {
				fmt.Fprintf(&text, "%v,", x.At(i, j))
			}
		}
		text.WriteByte('\n')
	}
	source := l.write(site, name, text.String())
	if level != "" {
		l.writeBare(site, name+".mtd", fmt.Sprintf(`{"privacy": %q}`, level))
	}
	return source
}

// split saves 12 rows at a, a third of the rest at b, and the others at c.
func (l *harness) split(name, level string, x *mat.Dense) (sources []Source) {
	rows, cols := x.Dims()
	bounds := []int{0, 12, 12 + (rows-12)/3, rows}
	for i, site := range siteNames {
		sources = append(sources, l.save(site, name, level, x.Slice(bounds[i], bounds[i+1], 0, cols)))
	}
	return sources
}

// try returns the coordinator's error. Its body, which runs in a task, fails by panicking.
func (l *harness) try(body func(c *Coordinator) error, faults ...groupcommtest.Fault) (err error) {
	ids := append([]string{"hub"}, siteNames...)
	job := groupcommtest.Job{IDs: ids, Groups: []driver.Group{{Name: "sites", Members: ids, Shape: l.shape}}}
	outcome := groupcommtest.Run(l.ctx, job, func(ctx context.Context, t *task.Task) error {
		g, joinErr := t.Join(ctx, "sites")
		if joinErr != nil {
			return joinErr
		}
		if site := l.sites[t.ID()]; site != nil {
			*l.served[t.ID()] = site.Serve(ctx, g)
			return *l.served[t.ID()]
		}
		var c *Coordinator
		if c, err = NewCoordinator(g); err != nil {
			return err
		}
		err = recovering(func() error { return body(c) })
		return c.Close(ctx)
	}, faults...)
	if err == nil {
		return outcome
	}
	return err
}

func (l *harness) run(body func(a *Analysis)) {
	l.Helper()
	err := l.try(func(c *Coordinator) error {
		body(c.NewAnalysis())
		return nil
	})
	if err != nil {
		l.Fatal(err)
	}
}

// at sends a batch to site a.
func (l *harness) at(a *Analysis, requests ...Request) (Answer, error) {
	answers, err := a.Do(l.ctx, map[string][]Request{"a": requests})
	return answers["a"], err
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func (l *harness) wantError(err error, text string) {
	l.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		l.Errorf("got %v, want an error with %q", err, text)
	}
}

func (l *harness) wantDenial(what string, err error) {
	l.Helper()
	if !errors.Is(err, ErrPrivacy) {
		l.Errorf("%s: got %v, want a refusal for privacy", what, err)
	}
}

func (l *harness) wantClose(what string, got, want []float64, tolerance float64) {
	l.Helper()
	for i := range max(len(got), len(want)) {
		if len(got) != len(want) || !(math.Abs(got[i]-want[i]) <= tolerance*math.Abs(want[i])) {
			l.Errorf("%s: got %v, want %v", what, got, want)
			return
		}
	}
}

func randomMatrix(rows, cols int) *mat.Dense {
	random, x := rand.New(rand.NewPCG(uint64(rows), uint64(cols))), mat.NewDense(rows, cols, nil)
	x.Apply(func(_, j int, _ float64) float64 { return 1 + float64(j+1)*random.NormFloat64() }, x)
	return x
}

func cellsOf(m mat.Matrix) []float64 { return mat.DenseCopyOf(m).RawMatrix().Data }
