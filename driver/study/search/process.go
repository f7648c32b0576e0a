package search

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// A kernel is a Matérn 5/2 correlation with a length for each parameter.
type kernel struct {
	space   Space
	lengths []float64
	noise   float64 // as a share of the variance
}

func (k kernel) between(a, b point) float64 {
	var square float64
	for i, length := range k.lengths {
		d := a[i] - b[i]
		if d != 0 && k.space[i].Type == Categorical {
			d = 1
		}
		square += 5 * d * d / (length * length)
	}
	r := math.Sqrt(square)
	return (1 + r + square/3) * math.Exp(-r)
}

// A process is a Gaussian process of mean 0, given its values at some points.
type process struct {
	kernel
	xs       []point
	factor   blas64.Triangular // L, where LLᵀ is the correlation of xs
	whitened []float64         // L⁻¹y
	variance float64           // the likeliest
}

// condition returns nil if rounding leaves the correlations without a factor.
func condition(k kernel, xs []point, ys []float64) *process {
	n := len(xs)
	matrix := blas64.Symmetric{Uplo: blas.Lower, N: n, Stride: n, Data: make([]float64, n*n)}
	for i := range xs {
		for j := range i {
			matrix.Data[i*n+j] = k.between(xs[i], xs[j])
		}
		matrix.Data[i*n+i] = 1 + k.noise
	}
	factor, ok := lapack64.Potrf(matrix)
	if !ok {
		return nil
	}
	g := &process{kernel: k, xs: xs, factor: factor}
	g.whitened = g.whiten(slices.Clone(ys))
	g.variance = max(floats.Dot(g.whitened, g.whitened)/float64(n), 1e-9)
	return g
}

func (g *process) whiten(v []float64) []float64 {
	blas64.Trsv(blas.NoTrans, g.factor, blas64.Vector{N: len(v), Inc: 1, Data: v})
	return v
}

func (g *process) predict(x point) (mean, spread float64) {
	v := make([]float64, len(g.xs))
	for i := range v {
		v[i] = g.between(x, g.xs[i])
	}
	g.whiten(v)
	return floats.Dot(v, g.whitened), math.Sqrt(g.variance * max(1-floats.Dot(v, v), 1e-12))
}

// logLikelihood leaves out a constant. A weak prior keeps the lengths in bounds.
func (g *process) logLikelihood() float64 {
	if g == nil {
		return math.Inf(-1)
	}
	sum := -float64(len(g.xs)) / 2 * math.Log(g.variance)
	for i := range g.xs {
		sum -= math.Log(g.factor.Data[i*g.factor.Stride+i])
	}
	for _, length := range g.lengths {
		sum -= math.Pow(math.Log(length), 2) / 4
	}
	return sum
}

// fit returns a likely kernel, by moving the noise and then each length for as long
// as that helps.
func fit(space Space, xs []point, ys []float64) kernel {
	k := kernel{space: space, lengths: slices.Repeat([]float64{0.7}, len(space)), noise: 1e-4}
	best := condition(k, xs, ys).logLikelihood()
	tune := func(parameter *float64, factor, least, most float64) {
		start := *parameter
		for _, factor := range []float64{factor, 1 / factor} {
			for kept := *parameter; kept*factor >= least && kept*factor <= most; kept = *parameter {
				*parameter *= factor
				likelihood := condition(k, xs, ys).logLikelihood()
				if likelihood <= best {
					*parameter = kept
					break
				}
				best = likelihood
			}
			if *parameter != start {
				return
			}
		}
	}
	tune(&k.noise, 20, 1e-7, 1)
	for i := range k.lengths {
		tune(&k.lengths[i], 2, 0.02, 20)
	}
	return k
}
