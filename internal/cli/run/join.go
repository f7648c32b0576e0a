package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/copse/copse/internal/cli/app"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/launch/registry"
	"github.com/copse/copse/internal/launch/remote"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/handshake"
)

func addTasks(ctx context.Context, a *app.App, f *runFlags, secret string, c launch.Config) error {
	job := registry.Job{Name: f.name, Address: f.node.head, Secret: secret}
	var err error
	for start := time.Now(); f.adds(); time.Sleep(app.LookupPoll) {
		job, err = app.FindJob(f.name, f.driver, secret)
		if err == nil || errors.Is(err, app.ErrSeveral) || time.Since(start) > app.LookupWait {
			break
		}
	}
	if err != nil {
		return err
	}
	dialing, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	var d *remote.Driver
	err = app.Interruptibly(dialing, func(ctx context.Context) (err error) {
		d, err = remote.Dial(ctx, remote.Config{Job: job, Link: f.link, Stays: f.node.clustered, Patience: f.patience, Log: a.Log})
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
	return a.Launch(ctx, c)
}
