package federated_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/groupcomm/federated"
	"github.com/copse/copse/groupcomm/groupcommtest"
	"github.com/copse/copse/task"
	"github.com/copse/copse/topology"
)

func coordinate(ctx context.Context, g *groupcomm.Group) error {
	c, err := federated.NewCoordinator(g)
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	x, err := c.NewAnalysis().Read(ctx, []federated.Source{{Site: "north", Path: "trial.csv"}, {Site: "south", Path: "trial.csv"}})
	if err != nil {
		return err
	}
	model, err := federated.LM(ctx, x, "response")
	if err != nil {
		return err
	}
	fmt.Printf("response = %.2f + %.2f dose\n", model.Intercept, model.Coefficients[0])
	_, err = x.Max(ctx)
	fmt.Println(err)
	return nil
}

// Two sites, which for the example share a folder, and their coordinator.
func Example() {
	dir, err := os.MkdirTemp("", "trial")
	if err == nil {
		defer os.RemoveAll(dir)
		err = os.WriteFile(filepath.Join(dir, "trial.csv"), []byte("dose,response\n1,3.1\n2,4.7\n3,8\n4,9.3\n5,11.4\n"), 0o600)
	}
	if err != nil {
		fmt.Println(err)
		return
	}

	ids := []string{"hub", "north", "south"}
	job := groupcommtest.Job{IDs: ids, Groups: []driver.Group{{Name: "sites", Members: ids, Leader: "hub", Shape: topology.Shape{Flat: true}}}}
	err = groupcommtest.Run(context.Background(), job, func(ctx context.Context, t *task.Task) error {
		g, err := t.Join(ctx, "sites")
		if err != nil {
			return err
		}
		if g.IsLeader() {
			return coordinate(ctx, g)
		}
		return federated.Site{Data: dir, Only: []string{"trial.csv"}}.Serve(ctx, g)
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// response = 0.94 + 2.12 dose
	// site north, request 2 (get 0): the result of execute "max" may not leave: it is made of single cells, and PrivateAggregation allows only aggregates over at least 5 rows
}
