//go:build linux

// Costs is a task that measures what collectives cost besides time. The leader
// prints the highest figure of any task.
//
//	copse run -n 4 ./bench/costs memory   # beyond the buffers of a 1 GiB allreduce
//	copse run -n 4 ./bench/costs waiting  # CPU, once a task has waited for a second
//	copse run -n 4 ./bench/costs barrier  # nothing: time it from outside
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/copse/copse/bench/internal/usage"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

func main() {
	task.Main(func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "costs")
		if err != nil {
			return err
		}
		switch strings.Join(os.Args[1:], " ") {
		case "memory":
			return memory(ctx, g)
		case "waiting":
			return waiting(ctx, g)
		case "barrier":
			return g.Barrier(ctx)
		}
		return errors.New("choose memory, waiting or barrier")
	})
}

func memory(ctx context.Context, g *groupcomm.Group) error {
	const size = 1 << 30
	in, out := make([]float32, size/4), make([]float32, size/4)
	for i := range in {
		in[i] = 1
	}
	if err := groupcomm.NewAllReduce(g, "sum", groupcomm.Sum[float32]()).Do(ctx, &out, in); err != nil {
		return err
	}
	if last := out[len(out)-1]; last != float32(g.Size()) {
		return fmt.Errorf("the sum of %d ones is %v", g.Size(), last)
	}
	return report(ctx, g, "%.1f MiB in the whole process, beyond the two buffers\n", float64(usage.Read().PeakMemory-2*size)/(1<<20))
}

func waiting(ctx context.Context, g *groupcomm.Group) error {
	const settle, watch = time.Second, 10 * time.Second
	share := make(chan float64, 1)
	go func() {
		time.Sleep(settle)
		before := usage.Read().CPU
		time.Sleep(watch)
		share <- (usage.Read().CPU - before).Seconds() / watch.Seconds()
	}()
	if g.IsLeader() {
		time.Sleep(settle + watch + time.Second)
	}
	if err := g.Barrier(ctx); err != nil {
		return err
	}
	return report(ctx, g, "%.2f%% of a core\n", 100*<-share)
}

func report(ctx context.Context, g *groupcomm.Group, format string, figure float64) error {
	var highest float64
	err := groupcomm.NewReduce(g, "figure", groupcomm.Scalar(groupcomm.Max[float64]())).Do(ctx, &highest, figure)
	if err == nil && g.IsLeader() {
		fmt.Printf(format, highest)
	}
	return err
}
