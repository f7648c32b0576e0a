//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/copse/copse/bench/internal/usage"
	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

// A model has one of its four shapes filled in.
type model struct {
	Round  int
	Flat   []float32
	Layers []layer
	Rows   [][]float64
	Map    map[string][]float32
}

type layer struct {
	Name          string
	Weights, Bias []float32
}

// numbers returns size bytes of numbers that differ from process to process, so that a newcomer has nothing of use.
func numbers[E float32 | float64](size, unit int) []E {
	s, first := make([]E, size/unit), os.Getpid()
	for i := range s {
		s[i] = E(first+i) / 7
	}
	return s
}

func newModel(size int) (m model, err error) {
	const layerSize, biasSize, rowSize, entrySize = 1_000_000, 4000, 8000, 40_000
	switch *shape {
	case "flat":
		m.Flat = numbers[float32](size, 4)
	case "layers":
		for i := range size / layerSize {
			m.Layers = append(m.Layers, layer{strconv.Itoa(i), numbers[float32](layerSize-biasSize, 4), numbers[float32](biasSize, 4)})
		}
	case "rows":
		for range size / rowSize {
			m.Rows = append(m.Rows, numbers[float64](rowSize, 8))
		}
	case "map":
		m.Map = map[string][]float32{}
		for i := range size / entrySize {
			m.Map[strconv.Itoa(i)] = numbers[float32](entrySize, 4)
		}
	default:
		err = fmt.Errorf("there is no shape %q", *shape)
	}
	return m, err
}

// A report is what the leader prints once a version has had settledRounds.
type report struct {
	size                          int
	stall, leaderPeak, victimPeak float64
}

const settledRounds = 20

func work(ctx context.Context, t *task.Task) error {
	size, c := *megabytes*1e6, codec.Binary[model]()
	if *useGob {
		c = codec.Gob[model]()
	}
	m, err := newModel(size)
	if err != nil {
		return err
	}
	g, err := t.Join(ctx, "state", task.Share(&m, c))
	if err != nil {
		return err
	}
	gather := groupcomm.NewAllGather(g, "peaks", codec.Binary[float64]())
	var (
		peaks   []groupcomm.Part[float64]
		version uint64
		rounds  int
		stall   time.Duration
	)
	for last := time.Now(); ; last = time.Now() {
		err := g.Round(ctx, func(ctx context.Context) error {
			time.Sleep(time.Millisecond) // the program's work, which leaves a starting task its turn on the cores
			return gather.Do(ctx, &peaks, float64(usage.Read().PeakMemory)/float64(size))
		})
		if err != nil {
			return err
		}
		m.Round++
		if now := g.Topology().Version; now != version {
			version, rounds, stall = now, 0, time.Since(last)
		}
		if rounds++; rounds == settledRounds && g.IsLeader() {
			fmt.Println(g.Size(), stall.Seconds(), peaks[g.Rank()].Value, peaks[min(*victim, g.Size()-1)].Value)
		}
	}
}
