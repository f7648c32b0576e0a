//go:build unix

package cli

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/task"
)

// exhauster is a task that can open no more descriptors once it has joined, if there
// is a file such as "a.exhaust". It then needs a link to every other member.
func exhauster() {
	task.Main(func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "all")
		if err != nil {
			return err
		}
		if os.Remove(t.ID()+".exhaust") == nil {
			if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: 3}); err != nil {
				return err
			}
		}
		if err := g.Round(ctx, g.Barrier); err != nil {
			return err
		}
		all := groupcomm.NewAllToAll(g, "all", codec.Slice[int]())
		var parts []groupcomm.Part[[]int]
		err = g.Round(ctx, func(ctx context.Context) error { return all.Do(ctx, &parts, make([][]int, g.Size())) })
		if err == nil {
			fmt.Println("heard from", len(parts))
		}
		return err
	})
}
