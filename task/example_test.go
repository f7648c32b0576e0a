package task_test

import (
	"context"
	"fmt"
	"log"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

// Under copse run -n 4 --min 2, this program counts to the same total however
// many of its tasks die or join.
func ExampleMain() {
	type Progress struct{ Round, Total int }

	task.Main(func(ctx context.Context, t *task.Task) error {
		var progress Progress
		g, err := t.Join(ctx, "count", task.Share(&progress, codec.Binary[Progress]()))
		if err != nil {
			return err
		}
		sum := groupcomm.NewAllReduce(g, "sum", groupcomm.Scalar(groupcomm.Sum[int]()))
		for progress.Round < 100 {
			var items int
			err := g.Round(ctx, func(ctx context.Context) error {
				lo, hi := g.Shard(1000)
				return sum.Do(ctx, &items, hi-lo)
			})
			if err != nil {
				return err
			}
			// The shared state changes only after the commit.
			progress = Progress{progress.Round + 1, progress.Total + items}
		}
		return nil
	})
}

// A program that has its own main loop calls Connect and Finish. With the zero
// Config it runs alone; ConfigFromEnv gives the one that a launcher has set.
func ExampleConnect() {
	ctx := context.Background()
	t, err := task.Connect(ctx, task.Config{})
	if err != nil {
		log.Fatal(err)
	}
	g, err := t.Join(ctx, "solo")
	if err == nil {
		fmt.Printf("%s has rank %d of %d\n", t.ID(), g.Rank(), g.Size())
	}
	if err := t.Finish(ctx, err); err != nil {
		log.Fatal(err)
	}
	// Output: task-0000 has rank 0 of 1
}
