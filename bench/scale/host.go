//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/copse/copse/bench/internal/usage"
	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

// hostTasks runs tasks until one fails or the driver's process ends.
func hostTasks(ctx context.Context) error {
	var envs [][]string
	if err := json.NewDecoder(os.Stdin).Decode(&envs); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()

	var connecting errgroup.Group
	all := make([]*task.Task, len(envs))
	for i, env := range envs {
		connecting.Go(func() error {
			config, err := task.ParseEnv(env)
			if err == nil {
				all[i], err = task.Connect(ctx, config)
			}
			return err
		})
	}
	if err := connecting.Wait(); err != nil {
		return err
	}

	var mu sync.Mutex
	arrived, unlinked := map[uint64]int{}, usage.Descriptors()
	working, ctx := errgroup.WithContext(ctx)
	for _, t := range all {
		working.Go(func() error {
			return work(ctx, t, func(version uint64) {
				mu.Lock()
				defer mu.Unlock()
				arrived[version]++
				if arrived[version] == len(all) {
					fmt.Println(usage.Descriptors()-unlinked-len(all), len(all)) // a link takes one descriptor, and so does a seat
				}
			})
		})
	}
	return working.Wait()
}

// work counts the members in Round after Round, and calls entered after the first in each version.
func work(ctx context.Context, t *task.Task, entered func(version uint64)) error {
	var rounds int
	g, err := t.Join(ctx, "scale", task.Share(&rounds, codec.Gob[int]()))
	if err != nil {
		return err
	}
	count := groupcomm.NewAllReduce(g, "members", groupcomm.Scalar(groupcomm.Sum[int]()))
	for version := uint64(0); ; rounds++ {
		var members int
		if err := g.Round(ctx, func(ctx context.Context) error { return count.Do(ctx, &members, 1) }); err != nil {
			return err
		}
		if members != g.Size() {
			return fmt.Errorf("%s counts %d of %d members", t.ID(), members, g.Size())
		}
		if now := g.Topology().Version; now != version {
			version = now
			entered(version)
		}
	}
}
