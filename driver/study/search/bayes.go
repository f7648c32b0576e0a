package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// bayes fits a Gaussian process to the losses, and looks for the point whose
// predicted mean and spread promise most.
type bayes struct{ acquisition string }

func newBayes(s *settings) bayes {
	s.choice("base_estimator", "GP")
	s.choice("acq_optimizer", "auto", "sampling")
	return bayes{s.choice("acq_func", "EI", "PI", "LCB", mixed)}
}

// mixed is Katib's name for a portfolio of the other acquisitions. Here each trial
// takes one of them at random.
const mixed = "gp_hedge"

// maxEvidence bounds the results that are fitted, for the cost is cubic in them.
const maxEvidence = 150

func (b bayes) propose(space Space, e evidence, random *rand.Rand) []candidate {
	if b.acquisition == mixed {
		b.acquisition = []string{"EI", "PI", "LCB"}[random.IntN(3)]
	}
	results := e.results
	if len(results) > maxEvidence { // the best, and a sample of the rest
		rest := results[maxEvidence/2:]
		random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
		results = results[:maxEvidence]
	}
	var xs []point
	for _, r := range results {
		xs = append(xs, r.x)
	}
	ys := standardLosses(results)
	// Running trials count as average ones, which keeps parallel trials apart.
	running := e.running[:min(len(e.running), maxEvidence)]
	g := condition(fit(space, xs, ys), slices.Concat(xs, running), append(ys, make([]float64, len(running))...))
	if g == nil {
		return nil
	}

	var candidates []candidate
	consider := func(x point) {
		mean, spread := g.predict(space.snap(x))
		candidates = append(candidates, candidate{x, b.score(ys[0]-mean, spread)})
	}
	for range 100 * len(space) {
		consider(space.draw(random))
	}
	for _, width := range []float64{0.1, 0.03, 0.01} {
		best := []point{byScore(candidates)[0].x, candidates[1].x, xs[0]}
		for i := range 15 * len(space) {
			consider(space.near(best[i%len(best)], width, random))
		}
	}
	return candidates
}

// score rates a point that is predicted to beat the best loss by gain.
func (b bayes) score(gain, spread float64) float64 {
	switch b.acquisition {
	case "PI":
		return (gain - 0.01) / spread // without a margin it would only creep
	case "LCB":
		return gain + 1.96*spread
	}
	return gain*distuv.UnitNormal.CDF(gain/spread) + spread*distuv.UnitNormal.Prob(gain/spread)
}

// standardLosses returns the losses with mean 0 and deviation 1. Beside a trial that
// has diverged all others would look equal, so outliers and failures are capped.
func standardLosses(results []result) []float64 {
	var ys, finite []float64
	for _, r := range results {
		ys = append(ys, r.Loss)
		if !r.failed() {
			finite = append(finite, r.Loss)
		}
	}
	slices.Sort(finite)
	best := finite[0]
	// A plateau at the best loss says nothing of the scale.
	worse := slices.DeleteFunc(finite, func(y float64) bool { return y == best })
	unit := 1.0
	if len(worse) > 0 {
		unit = worse[(len(worse)-1)/2]/2 - best/2 // in halves, which cannot overflow
	}
	const limit = 10
	for i, y := range ys {
		ys[i] = min((y/2-best/2)/max(unit, math.SmallestNonzeroFloat64), limit)
	}
	mean, deviation := stat.PopMeanStdDev(ys, nil)
	for i, y := range ys {
		ys[i] = (y - mean) / max(deviation, 1e-9)
	}
	return ys
}
