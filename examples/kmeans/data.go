package main

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/copse/copse/groupcomm/federated/table"
)

// generateRows returns n points in overlapping blobs, the same on every task.
// They are small whole numbers, so their sums are exact in any order.
func generateRows(n, dim, clusters int) [][]float64 {
	random := rand.New(rand.NewPCG(1, 2))
	centers := make([]int, clusters*dim)
	for i := range centers {
		centers[i] = random.IntN(20)
	}
	rows := make([][]float64, n)
	for i := range rows {
		center := centers[random.IntN(clusters)*dim:]
		rows[i] = make([]float64, dim)
		for j := range dim {
			rows[i][j] = float64(center[j] + random.IntN(50) + random.IntN(50))
		}
	}
	return rows
}

// fingerprint identifies the problem, so that a checkpoint is resumed only with the same rows.
func fingerprint(rows [][]float64, k int) string {
	hash := sha256.New()
	for _, row := range rows {
		_ = binary.Write(hash, binary.LittleEndian, row) // a hash takes all that is written
	}
	return fmt.Sprintf("%d clusters of %d rows with hash %.8x", k, len(rows), hash.Sum(nil))
}

// readRows reads a CSV file of numbers, with or without a header.
func readRows(path string) ([][]float64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	t, err := table.Read(file, table.Options{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, column := range t.Columns {
		if column.Flaw != nil {
			return nil, fmt.Errorf("%s: %w: %q", path, column.Flaw, column.Flaw.Cell)
		}
	}
	return slices.Collect(slices.Chunk(t.Cells, len(t.Columns))), nil
}
