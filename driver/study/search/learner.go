package search

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// A model learns from results where to look next.
type model interface {
	// propose returns points to choose from. At least one result has not failed.
	propose(space Space, e evidence, random *rand.Rand) []candidate
}

type evidence struct {
	results []result // the best first, and so the failures last
	running []point
}

type result struct {
	Trial
	x point
}

type candidate struct {
	x     point
	score float64
}

// A learner searches at random for its first trials, and then asks a model.
type learner struct {
	model   model
	startup int
	// lag, if set, makes suggestions independent of the order in which trials finish.
	// Trial n then knows the results up to trial n-lag, all of them and no others.
	lag int
}

func (l learner) Suggest(space Space, trials []Trial, random *rand.Rand) (Values, error) {
	if len(trials) < l.startup {
		return randomSearch{}.Suggest(space, trials, random)
	}
	var e evidence
	for i, t := range trials {
		switch x, hidden := space.point(t.Values), i > len(trials)-l.lag; {
		case t.Finished && !hidden:
			e.results = append(e.results, result{t, x})
		case l.lag > 0 && !hidden:
			return nil, ErrWait
		default:
			e.running = append(e.running, x)
		}
	}
	slices.SortStableFunc(e.results, func(a, b result) int { return cmp.Compare(a.Loss, b.Loss) })
	if len(e.results) > 0 && !e.results[0].failed() {
		for _, c := range byScore(l.model.propose(space, e, random)) {
			if v := space.values(c.x); !tried(trials, v) {
				return v, nil
			}
		}
	}
	return randomSearch{}.Suggest(space, trials, random)
}

func byScore(candidates []candidate) []candidate {
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	return candidates
}

// near draws a point from a bell of the given width around x. The width is also
// the chance that a category is drawn anew.
func (s Space) near(x point, width float64, random *rand.Rand) point {
	x = slices.Clone(x)
	for i, p := range s {
		switch {
		case p.Type != Categorical:
			x[i] += width * random.NormFloat64()
		case random.Float64() < width:
			x[i] = random.Float64()
		}
	}
	return x
}
