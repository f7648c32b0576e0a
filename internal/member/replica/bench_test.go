package replica_test

import (
	"strconv"
	"testing"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/internal/member/replica"
	"github.com/copse/copse/internal/member/transfer"
)

// BenchmarkImage times what each member does to compare a state of 200 MB with the leader's.
func BenchmarkImage(b *testing.B) {
	const size = 200_000_000
	for _, count := range []int{1, 25_000, 250_000} {
		rows, byName := make([][]byte, count), map[string][]byte{}
		for i := range rows {
			rows[i] = make([]byte, size/count)
			for j := 0; j < len(rows[i]); j += 512 { // so that its pages exist
				rows[i][j] = 1
			}
			byName[strconv.Itoa(i)] = rows[i]
		}
		b.Run("rows/"+strconv.Itoa(count), func(b *testing.B) { benchmarkImage(b, &rows) })
		b.Run("map/"+strconv.Itoa(count), func(b *testing.B) { benchmarkImage(b, &byName) })
	}
}

func benchmarkImage[T any](b *testing.B, variable *T) {
	state := replica.New(variable, codec.Binary[T]())
	b.ReportAllocs()
	for b.Loop() {
		image, err := state.Image()
		if err != nil {
			b.Fatal(err)
		}
		transfer.Cut(image, 128<<10)
	}
}
