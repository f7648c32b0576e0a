package main

import "math/rand/v2"

// trueWeights are what the descent should find.
var trueWeights = []float64{3, -2, 0.5, 1}

type example struct {
	x []float64
	y float64
}

// generateExamples returns the same noisy examples on every task.
func generateExamples() []example {
	random := rand.New(rand.NewPCG(1, 2))
	examples := make([]example, 200_000)
	for i := range examples {
		x := make([]float64, len(trueWeights))
		for j := range x {
			x[j] = random.NormFloat64()
		}
		examples[i] = example{x, predict(trueWeights, x) + 0.01*random.NormFloat64()}
	}
	return examples
}

func predict(weights, x []float64) (y float64) {
	for i, w := range weights {
		y += w * x[i]
	}
	return y
}

// gradient returns that of half the squared error, summed over the examples.
func gradient(weights []float64, examples []example) []float64 {
	sum := make([]float64, len(weights))
	for _, e := range examples {
		miss := predict(weights, e.x) - e.y
		for i, x := range e.x {
			sum[i] += miss * x
		}
	}
	return sum
}

// loss returns the mean squared error.
func loss(weights []float64, examples []example) (mean float64) {
	for _, e := range examples {
		miss := predict(weights, e.x) - e.y
		mean += miss * miss / float64(len(examples))
	}
	return mean
}
