package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/copse/copse/internal/environ"
	"github.com/copse/copse/internal/handshake"
	"github.com/copse/copse/internal/launch"
	"github.com/copse/copse/internal/registry"
	"github.com/copse/copse/internal/remote"
)

// nameWait is for a driver that was started just before this command to make itself
// known. It is short, since the name may be wrong.
const nameWait = 2 * time.Second

func (a *app) addTasks(ctx context.Context, f *runFlags, secret string, c launch.Config) error {
	job, err := findJob(f, secret)
	for start := time.Now(); err != nil && !errors.Is(err, errSeveral) && time.Since(start) < nameWait; {
		time.Sleep(20 * time.Millisecond)
		job, err = findJob(f, secret)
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
	c.Driver, c.Env = d, environ.ForNetwork(f.Settings, f.plaintext)
	return a.launch(ctx, c)
}

var errSeveral = errors.New("several jobs are running")

// findJob works out from the flags which job is meant. One that this user started
// on this host needs no secret, nor even a name if it is the only one.
func findJob(f *runFlags, secret string) (registry.Job, error) {
	if !f.adds() {
		return registry.Job{Name: f.name, Address: f.node.head, Secret: secret}, nil
	}
	running, err := registry.Running()
	address := strings.Replace(f.driver, "localhost:", "127.0.0.1:", 1)
	matching := slices.DeleteFunc(slices.Clone(running), func(job registry.Job) bool {
		return f.name != "" && job.Name != f.name || address != "" && job.Address != address
	})
	switch {
	case len(matching) == 1:
		if f.driver != "" {
			matching[0].Secret = cmp.Or(secret, matching[0].Secret)
		}
		return matching[0], nil
	case f.driver != "" && secret != "":
		return registry.Job{Name: cmp.Or(f.name, environ.DefaultJob), Address: f.driver, Secret: secret}, nil
	case f.driver != "":
		return registry.Job{}, fmt.Errorf("found no such job of yours at %s; for one on another host or of another user, give its name with --job and its secret with --secret-file or $%s", f.driver, environ.Secret)
	case len(running) == 0:
		return registry.Job{}, cmp.Or(err, errors.New("no job of yours has a driver running on this host"))
	}
	var names []string
	for _, job := range running {
		names = append(names, job.Name)
	}
	slices.Sort(names)
	if f.name != "" {
		return registry.Job{}, fmt.Errorf("no job named %q is running; these are: %s", f.name, strings.Join(names, ", "))
	}
	return registry.Job{}, fmt.Errorf("%w; choose one with --job: %s", errSeveral, strings.Join(names, ", "))
}
