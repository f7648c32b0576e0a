package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/driver/study/report"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

// A Model is the shared state. Every task has it, so any can restore a master
// that was lost.
type Model struct {
	Iteration int
	Weights   []float64
	Previous  []float64 // the weights before the last step
}

func train(ctx context.Context, t *task.Task) error {
	examples := generateExamples()
	model := Model{Weights: make([]float64, len(trueWeights)), Previous: make([]float64, len(trueWeights))}
	g, err := t.Join(ctx, "bgd", task.Share(&model, codec.Binary[Model]()))
	if err != nil {
		return err
	}
	gradients := groupcomm.NewReduce(g, "gradient", groupcomm.Sum[float64]())
	weights := groupcomm.NewBroadcast(g, "weights", codec.Slice[float64]())

	var total, next []float64
	master := func(ctx context.Context) error {
		if g.Size() == 1 { // it has no workers
			total = gradient(model.Weights, examples)
		} else if err := gradients.Receive(ctx, &total); err != nil {
			return err
		}
		next = slices.Clone(model.Weights)
		for i := range next {
			next[i] += *momentum*(model.Weights[i]-model.Previous[i]) - *rate*total[i]/float64(len(examples))
		}
		return weights.Send(ctx, next)
	}
	worker := func(ctx context.Context) error {
		lo, hi := g.Shard(len(examples), gradients.Root())
		if err := gradients.Send(ctx, gradient(model.Weights, examples[lo:hi])); err != nil {
			return err
		}
		return weights.Receive(ctx, &next)
	}

	for model.Iteration < *iterations {
		err := g.Round(ctx, func(ctx context.Context) error {
			if t.ID() == gradients.Root() {
				return master(ctx)
			}
			return worker(ctx)
		})
		if err != nil {
			return err
		}
		// Only now is it certain that every survivor has the new weights.
		model = Model{Iteration: model.Iteration + 1, Weights: slices.Clone(next), Previous: model.Weights}
		if t.ID() == gradients.Root() && *every > 0 && model.Iteration%*every == 0 {
			fmt.Printf("iteration %d: loss=%.6g, group of %d\n", model.Iteration, loss(model.Weights, examples), g.Size())
		}
	}
	return g.Round(ctx, func(context.Context) error {
		if !g.IsLeader() {
			return nil
		}
		fmt.Printf("weights %.3f\n", model.Weights)
		if path := report.ModelPath(); path != "" {
			return os.WriteFile(path, fmt.Appendln(nil, model.Weights), 0o666)
		}
		return nil
	})
}
