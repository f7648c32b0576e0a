package groupcommtest_test

import (
	"context"
	"fmt"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
)

func ExampleRun() {
	count := func(ctx context.Context, t *task.Task) error {
		var round int
		g, err := t.Join(ctx, "count", task.Share(&round, codec.Binary[int]()))
		if err != nil {
			return err
		}
		for round < 3 {
			if err := g.Round(ctx, g.Barrier); err != nil {
				return err
			}
			if round++; g.IsLeader() {
				fmt.Printf("round %d had %d members\n", round, g.Size())
			}
		}
		return nil
	}
	job := groupcommtest.Job{Tasks: 3, Min: 2}
	err := groupcommtest.Run(context.Background(), job, count, groupcommtest.Kill("task-0002", 2))
	fmt.Println(err)
	// Output:
	// round 1 had 3 members
	// round 2 had 2 members
	// round 3 had 2 members
	// <nil>
}

func ExampleRehearse() {
	type Model struct{ Round, Total int }
	count := func(ctx context.Context, t *task.Task) error {
		var model Model
		g, err := t.Join(ctx, "count", task.Share(&model, codec.Binary[Model]()))
		if err != nil {
			return err
		}
		sum := groupcomm.NewAllReduce(g, "items", groupcomm.Scalar(groupcomm.Sum[int]()))
		for model.Round < 3 {
			var items int
			err := g.Round(ctx, func(ctx context.Context) error {
				lo, hi := g.Shard(100)
				return sum.Do(ctx, &items, hi-lo)
			})
			if err != nil {
				return err
			}
			model = Model{model.Round + 1, model.Total + items}
		}
		return nil
	}
	fmt.Println(groupcommtest.Rehearse(context.Background(), groupcommtest.Job{Tasks: 3}, count))
	// Output: <nil>
}
