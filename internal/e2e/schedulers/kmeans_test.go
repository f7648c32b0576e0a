//go:build cluster && linux

package schedulers

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"
)

const (
	bareResult = "bare.json"
	// underWay is written with hundreds of iterations, and seconds of work, to go.
	underWay = `iteration 1: `
)

type clustering struct {
	Iterations int
	Inertia    float64
	Sizes      []int
}

func clusteringIn(t *testing.T, output string) (c clustering) {
	t.Helper()
	check(t, json.Unmarshal([]byte(match(t, `\{"iterations".*`, output)), &c))
	return c
}

// checkKmeans wants the result of a bare run, from a group that ended with this size.
func checkKmeans(t *testing.T, output string, size int) {
	t.Helper()
	got, want := clusteringIn(t, output), clusteringIn(t, read(t, filepath.Join(shelf, bareResult)))
	if !slices.Equal(got.Sizes, want.Sizes) || math.Abs(got.Inertia-want.Inertia) > 1e-9*want.Inertia {
		t.Errorf("got %v, and from a bare run %v", got, want)
	}
	match(t, fmt.Sprintf(`iteration %d: .*group of %d\b`, want.Iterations, size), output)
}
