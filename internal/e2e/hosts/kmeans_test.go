//go:build cluster && linux

package hosts

import (
	"encoding/json"
	"math"
	"os/exec"
	"regexp"
	"slices"
	"sync"
)

// kmeansLine runs the example with few clusters, which is quick.
func kmeansLine() []string { return []string{kmeans, "-k", "5"} }

var bareKMeans = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command(kmeans, kmeansLine()[1:]...)
	cmd.Env = []string{}
	return cmd.Output()
})

// checkKMeans fails unless a node printed the result of a bare run. Only the
// inertia is rounded, in a way that depends on the shares.
func (p *process) checkKMeans() {
	p.t.Helper()
	const result = `\{"iterations".*\}`
	var got, want struct {
		Iterations int
		Inertia    float64
		Sizes      []int
	}
	bare, err := bareKMeans()
	if err == nil {
		err = json.Unmarshal(regexp.MustCompile(result).Find(bare), &want)
	}
	if err == nil {
		err = json.Unmarshal([]byte(p.await(result)[0]), &got)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	if got.Iterations != want.Iterations || !slices.Equal(got.Sizes, want.Sizes) || math.Abs(got.Inertia/want.Inertia-1) > 1e-12 {
		p.t.Errorf("the result is %+v, want %+v", got, want)
	}
}
