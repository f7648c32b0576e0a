package federated

import (
	"context"
	"fmt"
	"math"
	"math/bits"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Clusters are the result of k-means, in the order of the starting centers.
type Clusters struct {
	Columns []string `json:"columns"`
	K       int      `json:"k"`
	// Inertia is the sum of the rows' squared distances from their centers.
	Inertia    float64     `json:"inertia"`
	Sizes      []int       `json:"sizes"`
	Centers    [][]float64 `json:"centers"`
	Iterations int         `json:"iterations"`
}

// KMeans runs Lloyd's method from the centers in the rows of start, until no row changes its
// cluster. An empty cluster keeps its center. [Matrix.Head] gives the usual start.
//
// Sites send each cluster's sum. So one with PrivateAggregation refuses as soon as a
// cluster has some of its rows, but fewer than its minimum.
func KMeans(ctx context.Context, data *Matrix, start mat.Matrix) (*Clusters, error) {
	k, cols := start.Dims()
	if _, own := data.Dims(); cols != own || k < 1 {
		return nil, fmt.Errorf("the start has %d centers of %d columns, and the data has %d columns", k, cols, own)
	}
	c := &Clusters{Columns: data.Columns(), K: k, Sizes: make([]int, k)}
	centers, earlier := mat.DenseCopyOf(start), mat.DenseCopyOf(start)
	for moving := true; moving; {
		totals, err := data.Call(ctx, "kmeans", centers, k, cols+2)
		if err != nil {
			return nil, err
		}
		c.Inertia = mat.Sum(totals.ColView(cols + 1))
		if math.IsInf(c.Inertia, 0) {
			return nil, errOverflow
		}
		moving = false
		for i := range k {
			total, center := totals.RawRowView(i), centers.RawRowView(i)
			c.Sizes[i] = int(total[cols])
			for j := 0; j < cols && c.Sizes[i] > 0; j++ {
				mean := total[j] / total[cols]
				center[j], moving = mean, moving || mean != center[j]
			}
		}
		// Rounding can make the method go in a circle, which Brent's test finds.
		moving = moving && !mat.Equal(centers, earlier)
		c.Iterations++
		if bits.OnesCount(uint(c.Iterations)) == 1 {
			earlier.Copy(centers)
		}
	}
	for i := range k {
		c.Centers = append(c.Centers, centers.RawRowView(i))
	}
	return c, nil
}

// tallyClusters assigns rows to their nearest centers. It returns a row for each cluster: the
// sum of its rows, their number, and the sum of their squared distances.
func tallyClusters(_ context.Context, inputs []*mat.Dense, centers *mat.Dense) (*mat.Dense, int, error) {
	x := inputs[0]
	rows, cols := x.Dims()
	if len(inputs) != 1 || centers == nil || centers.RawMatrix().Cols != cols {
		return nil, 0, Refusal("it takes one matrix, and centers with as many columns")
	}
	k, _ := centers.Dims()
	totals := mat.NewDense(k, cols+2, nil)
	for i := range rows {
		row := x.RawRowView(i)
		nearest, least := 0, math.Inf(1)
		for cluster := range k {
			var squared float64
			for j, center := range centers.RawRowView(cluster) {
				squared += (row[j] - center) * (row[j] - center)
			}
			if squared < least {
				nearest, least = cluster, squared
			}
		}
		total := totals.RawRowView(nearest)
		floats.Add(total[:cols], row)
		total[cols]++
		total[cols+1] += least
	}
	fewest := rows
	for cluster := range k {
		if size := int(totals.At(cluster, cols)); size > 0 {
			fewest = min(fewest, size)
		}
	}
	return totals, fewest, nil
}
