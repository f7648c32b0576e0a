package federated

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// A point is a function's value and gradient at some place.
type point struct {
	at       []float64
	value    float64
	gradient []float64
}

type objective func(at []float64) (point, error)

var errNoConvergence = errors.New("the search for the minimum did not converge")

// minimize runs BFGS from 0 on a function whose curvature is at least 1 everywhere. For such
// a function ½‖gradient‖² bounds the distance of a value from the minimum, so the result is
// proven to ten digits.
//
// Newton's method would need fewer passes, but the difference of two Hessians is often that
// of a single row. Gonum's optimisers compare values, which over millions of rows are lost
// in rounding long before the gradient is.
func minimize(hessian *mat.SymDense, f objective) (point, error) {
	n := hessian.SymmetricDim()
	var cholesky mat.Cholesky
	inverse := mat.NewSymDense(n, nil)
	if !cholesky.Factorize(hessian) || cholesky.InverseTo(inverse) != nil {
		return point{}, errNoConvergence
	}
	here, err := f(make([]float64, n))
	for steps := 0; err == nil && floats.Dot(here.gradient, here.gradient)/2 > 1e-10*here.value; steps++ {
		if steps > 1000+100*n {
			return point{}, errNoConvergence
		}
		var direction mat.VecDense
		direction.MulVec(inverse, mat.NewVecDense(n, here.gradient))
		direction.ScaleVec(-1, &direction)
		next, err := searchLine(f, here, direction.RawVector().Data)
		if err != nil {
			return here, err
		}
		learnCurvature(inverse, here, next)
		here = next
	}
	return here, err
}

// searchLine returns a point at which the slope has flattened, and which is no higher.
func searchLine(f objective, from point, direction []float64) (point, error) {
	first := floats.Dot(from.gradient, direction)
	lo, hi, loSlope, hiSlope := 0.0, math.Inf(1), first, 0.0
	failure := errNoConvergence
	for t, tries := 1.0, 0; tries < 60; tries++ {
		p, err := f(floats.AddScaledTo(make([]float64, len(direction)), from.at, t, direction))
		if errors.Is(err, ErrPrivacy) { // too few rows violate the margin there, so try a shorter step
			failure, hi, hiSlope, t = err, t, -loSlope, (lo+t)/2
			continue
		}
		if err != nil {
			return p, err
		}
		switch slope := floats.Dot(p.gradient, direction); {
		case math.Abs(slope) <= -first/2 && (slope <= 0 || p.value <= from.value*(1+1e-12)):
			return p, nil
		case slope < 0:
			lo, loSlope = t, slope
		default:
			hi, hiSlope = t, slope
		}
		t *= 4
		if !math.IsInf(hi, 1) {
			t = lo + (hi-lo)*min(max(loSlope/(loSlope-hiSlope), 0.1), 0.9)
		}
	}
	return point{}, failure
}

// learnCurvature is the BFGS update of an inverse Hessian.
func learnCurvature(inverse *mat.SymDense, from, to point) {
	n := len(from.at)
	step := mat.NewVecDense(n, floats.SubTo(make([]float64, n), to.at, from.at))
	change := mat.NewVecDense(n, floats.SubTo(make([]float64, n), to.gradient, from.gradient))
	var expected mat.VecDense
	expected.MulVec(inverse, change)
	curvature := mat.Dot(step, change)
	inverse.RankTwo(inverse, -1/curvature, &expected, step)
	inverse.SymRankOne(inverse, (1+mat.Dot(change, &expected)/curvature)/curvature, step)
}
