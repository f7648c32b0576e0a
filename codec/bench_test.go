package codec_test

import (
	"slices"
	"testing"

	"github.com/copse/copse/codec"
)

func BenchmarkBinary(b *testing.B) {
	type numbers struct {
		Count int
		Sums  [7]float64
	}
	type mixed struct {
		Count, Best int
		Loss        float64
		Done        bool
		Name        string
		Sums        []float64
	}
	benchmarkBinary(b, "numbers", numbers{})
	benchmarkBinary(b, "mixed", mixed{Name: "a name", Sums: []float64{1, 2, 3, 4}})
	benchmarkBinary(b, "4MiB", mixed{Sums: slices.Repeat([]float64{1}, 512<<10)})
}

// benchmarkBinary also times a copy of the encoding, for comparison.
func benchmarkBinary[T any](b *testing.B, name string, v T) {
	c := codec.Binary[T]()
	data, err := c.Append(nil, v)
	if err != nil {
		b.Fatal(err)
	}
	run := func(operation string, once func() error) {
		b.Run(name+"/"+operation, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if err := once(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	buf, decoded := slices.Clone(data), new(T)
	run("copy", func() error { copy(buf, data); return nil })
	run("clone", func() error { buf = slices.Clone(data); return nil })
	run("Append", func() error { _, err := c.Append(buf[:0], v); return err })
	run("Decode", func() error { return c.Decode(data, decoded) })
}
