package groupcomm_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
)

// Three tasks add up their vectors. A program would hand this function to
// task.Main, and be started with "copse run -n 3".
func Example() {
	work := func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "example")
		if err != nil {
			return err
		}
		sum := groupcomm.NewAllReduce(g, "sum", groupcomm.Sum[int]())
		var total []int
		if err := sum.Do(ctx, &total, []int{1, 10 * g.Rank()}); err != nil {
			return err
		}
		fmt.Println(total)
		return nil
	}
	if err := groupcommtest.Run(context.Background(), groupcommtest.Job{Tasks: 3}, work); err != nil {
		fmt.Println(err)
	}
	// Output:
	// [3 30]
	// [3 30]
	// [3 30]
}

// A task dies in the second round. The others repeat it with larger shards, so
// no row is lost or counted twice.
func ExampleGroup_Round() {
	type Progress struct{ Epoch, Rows int }
	work := func(ctx context.Context, t *task.Task) error {
		var p Progress
		g, err := t.Join(ctx, "example", task.Share(&p, codec.Binary[Progress]()))
		if err != nil {
			return err
		}
		count := groupcomm.NewAllReduce(g, "count", groupcomm.Scalar(groupcomm.Sum[int]()))
		for p.Epoch < 3 {
			var rows int
			err := g.Round(ctx, func(ctx context.Context) error {
				lo, hi := g.Shard(100)
				return count.Do(ctx, &rows, hi-lo)
			})
			if err != nil {
				return err
			}
			p = Progress{p.Epoch + 1, p.Rows + rows} // only after the commit
			if g.IsLeader() {
				fmt.Printf("%+v with %d tasks\n", p, g.Size())
			}
		}
		return nil
	}
	job := groupcommtest.Job{Tasks: 3, Min: 2}
	if err := groupcommtest.Run(context.Background(), job, work, groupcommtest.Kill("task-0001", 2)); err != nil {
		fmt.Println(err)
	}
	// Output:
	// {Epoch:1 Rows:100} with 3 tasks
	// {Epoch:2 Rows:200} with 2 tasks
	// {Epoch:3 Rows:300} with 2 tasks
}

// With Send and Receive, the root hands out the items and keeps none.
func ExampleScatter() {
	work := func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "example")
		if err != nil {
			return err
		}
		files := groupcomm.NewScatter(g, "files", codec.Binary[[]string](), groupcomm.Root("master"))
		if t.ID() == "master" {
			return files.Send(ctx, []string{"a.csv", "b.csv", "c.csv"})
		}
		var mine []string
		if err := files.Receive(ctx, &mine); err != nil {
			return err
		}
		fmt.Println(t.ID(), mine)
		return nil
	}
	job := groupcommtest.Job{IDs: []string{"master", "worker-1", "worker-2"}}
	if err := groupcommtest.Run(context.Background(), job, work); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// worker-1 [a.csv b.csv]
	// worker-2 [c.csv]
}

func ExampleReduceFunc() {
	merge := groupcomm.ReduceFunc("merge", codec.Binary[map[string]int](), func(a, b map[string]int) map[string]int {
		for word, n := range b {
			a[word] += n
		}
		return a
	})
	work := func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "example")
		if err != nil {
			return err
		}
		var counts map[string]int
		if err := groupcomm.NewReduce(g, "words", merge).Do(ctx, &counts, map[string]int{"tree": 1, t.ID(): 1}); err != nil {
			return err
		}
		if g.IsLeader() {
			fmt.Println(counts)
		}
		return nil
	}
	if err := groupcommtest.Run(context.Background(), groupcommtest.Job{IDs: []string{"ash", "elm", "oak"}}, work); err != nil {
		fmt.Println(err)
	}
	// Output: map[ash:1 elm:1 oak:1 tree:3]
}

// Members that disagree on a call all get the same error, and no wrong number.
func ExampleError() {
	work := func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "example")
		if err != nil {
			return err
		}
		var total []float32
		err = groupcomm.NewAllReduce(g, "gradient", groupcomm.Sum[float32]()).Do(ctx, &total, make([]float32, 8+g.Rank()))
		if e, ok := errors.AsType[*groupcomm.Error](err); ok && g.IsLeader() {
			fmt.Println(errors.Is(err, groupcomm.ErrMismatch), e.Tasks)
			fmt.Println(e.Cause)
		}
		return err
	}
	_ = groupcommtest.Run(context.Background(), groupcommtest.Job{Tasks: 2}, work)
	// Output:
	// true [task-0000 task-0001]
	// in step 1, allreduce "gradient" has length 8 at task-0000 and 9 at task-0001
}
