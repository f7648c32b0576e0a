package driver_test

import (
	"testing"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/topology"
)

func TestStartRefusesAnImpossibleConfig(t *testing.T) {
	one := func(g driver.Group) driver.Config {
		g.Name = "g"
		return driver.Config{Tasks: 2, Groups: []driver.Group{g}}
	}
	for want, c := range map[string]driver.Config{
		"needs Tasks or Groups":             {},
		"Tasks is -1":                       {Tasks: -1, Groups: []driver.Group{{Name: "g", Size: 1}}},
		"beyond loopback, needs a secret":   {Tasks: 2, Address: ":0"},
		"(127.0.0.1/8)":                     {Tasks: 2, Network: "192.0.2.0/32"},
		"more than the limit":               {Tasks: topology.MaxMembers + 1},
		"the minimum is 3":                  {Tasks: 2, Min: 3},
		"the maximum, 1, is below":          {Tasks: 2, Max: 1},
		"the patience is -1ns":              {Tasks: 2, Patience: -1},
		`unknown link "udp"`:                {Tasks: 2, Link: "udp"},
		"the job's secret is weak":          {Tasks: 2, Secret: "short"},
		"cannot be printed":                 {Tasks: 2, Job: "a\nb"},
		"must be host:port":                 {Tasks: 2, Address: "7000"},
		"the group's name is empty":         {Tasks: 2, Groups: []driver.Group{{}}},
		`group "g": it is declared twice`:   {Tasks: 2, Groups: []driver.Group{{Name: "g"}, {Name: "g"}}},
		"1025 groups":                       {Tasks: 2, Groups: make([]driver.Group, driver.MaxGroups+1)},
		"the size is 3, but only 1":         one(driver.Group{Size: 3, Members: []string{"a"}}),
		`id "a" is listed twice`:            one(driver.Group{Members: []string{"a", "a"}}),
		`name "x" is listed twice`:          one(driver.Group{Operators: []driver.Operator{{Name: "x"}, {Name: "x"}}}),
		"b is its leader or a root":         one(driver.Group{Members: []string{"a"}, Leader: "b"}),
		"the fan-out is -1":                 one(driver.Group{Shape: topology.Shape{FanOut: -1}}),
		"are 2 tasks, and its maximum is 1": one(driver.Group{Size: 1, Leader: "a", Operators: []driver.Operator{{Name: "x", Root: "b"}}}),
	} {
		d, err := driver.Start(t.Context(), c)
		if wantError(t, err, nil, want); err == nil {
			d.Close()
		}
	}
}

func TestAFolderKeepsItsRules(t *testing.T) {
	t.Parallel()
	c := driver.Config{Groups: []driver.Group{{Name: "g", Size: 1}}, Dir: t.TempDir()}
	d := start(t, c)
	check(t, runTask(limited(t), d.TaskEnv("a"), meet))
	check(t, d.Close())

	c.Groups[0].Size = 5
	_, err := driver.Start(t.Context(), c)
	wantError(t, err, nil, `group "g" began under other rules, with size 1`)
}

func TestAFolderBelongsToOneJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := start(t, driver.Config{Job: "one", Tasks: 1, Dir: dir})
	check(t, first.Close())

	_, err := driver.Start(t.Context(), driver.Config{Job: "two", Tasks: 1, Dir: dir})
	wantError(t, err, nil, `the state of job "one", not "two"`)
	_, err = driver.Start(t.Context(), driver.Config{Secret: "sixteen other bytes", Tasks: 1, Dir: dir})
	wantError(t, err, nil, "another secret")

	second := start(t, driver.Config{Tasks: 1, Dir: dir})
	if second.Job() != "one" || second.Secret() != first.Secret() || second.Address() != first.Address() {
		t.Errorf("job %q at %s came back as %q at %s, or with another secret", first.Job(), first.Address(), second.Job(), second.Address())
	}
}
