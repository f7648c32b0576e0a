package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/launch/registry"
	"github.com/copse/copse/internal/launch/remote"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/handshake"
)

// nameWait is for a driver that was started just before this command to make itself
// known. It is short, since the name may be wrong.
const nameWait, namePoll = 2 * time.Second, 20 * time.Millisecond

func (a *app) addTasks(ctx context.Context, f *runFlags, secret string, c launch.Config) error {
	job := registry.Job{Name: f.name, Address: f.node.head, Secret: secret}
	var err error
	for start := time.Now(); f.adds(); time.Sleep(namePoll) {
		if job, err = findJob(f.name, f.driver, secret); err == nil || errors.Is(err, errSeveral) || time.Since(start) > nameWait {
			break
		}
	}
	if err != nil {
		return err
	}
	reaching, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	var d *remote.Driver
	err = interruptibly(reaching, func(ctx context.Context) (err error) {
		d, err = remote.Dial(ctx, remote.Config{Job: job, Link: f.link, Stays: f.node.clustered, Patience: f.patience, Log: a.log})
		if err == nil && c.IDs == nil {
			c.IDs, err = d.Reserve(ctx, f.tasks)
		}
		return err
	})
	if d != nil {
		defer d.Close()
	}
	if errors.Is(err, handshake.ErrRefused) && !f.adds() {
		return fmt.Errorf("%w; unless --job names the job, all nodes need the same -n, --nodes, program and arguments", err)
	}
	if err != nil {
		return err
	}
	c.Driver, c.Env = d, append(c.Env, environ.ForNetwork(f.Settings, f.plaintext)...)
	return a.launch(ctx, c)
}
