package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

const learningRate = 0.01

// A Model is the shared state. Every task has it, so any can restore a master
// that was lost.
type Model struct {
	Iteration int
	Weights   []float64
}

func train(ctx context.Context, t *task.Task) error {
	examples := generateExamples()
	model := Model{Weights: make([]float64, len(trueWeights))}
	g, err := t.Join(ctx, "bgd", task.Share(&model, codec.Gob[Model]()))
	if err != nil {
		return err
	}
	gradients := groupcomm.NewReduce(g, "gradient", groupcomm.Sum[float64]())
	weights := groupcomm.NewBroadcast(g, "weights", codec.Slice[float64]())

	var total, next []float64
	master := func(ctx context.Context) error {
		if err := gradients.Receive(ctx, &total); err != nil {
			return err
		}
		next = slices.Clone(model.Weights)
		for i := range next {
			next[i] -= learningRate * total[i] / float64(len(examples))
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
		model = Model{Iteration: model.Iteration + 1, Weights: slices.Clone(next)}
		if t.ID() == gradients.Root() && model.Iteration%200 == 0 {
			fmt.Printf("iteration %d: loss %.6f, group of %d\n", model.Iteration, loss(model.Weights, examples), g.Size())
		}
	}
	return g.Round(ctx, func(context.Context) error {
		if g.IsLeader() {
			fmt.Printf("weights %.3f\n", model.Weights)
		}
		return nil
	})
}
