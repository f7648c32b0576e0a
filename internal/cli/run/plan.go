package run

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/internal/cli/app"
	"github.com/copse/copse/internal/text/strictyaml"
	"github.com/copse/copse/topology"
)

// A plan is what a plan file gives besides flags. Its other keys are the names of flags.
type plan struct {
	path    string
	command []string
	// programErr is why the command cannot run. It matters only if the command line names no other.
	programErr error
	env        []string
	groups     []driver.Group
	// lines holds the line of each flag that the plan has set, and groupLines that of each group.
	lines      map[string]int
	groupLines []int
}

var (
	// notInPlans are the flags that say what to do with a plan.
	notInPlans = []string{"file", "help", "join", "driver", "node", "input", "log-format", "log-level"}
	// pathKeys are relative to the plan's folder.
	pathKeys = []string{"input-dir", "output-dir", "state", "secret-file", "admin-cert", "admin-key"}
)

func (f *runFlags) readPlan(cmd *cobra.Command) error {
	file, err := os.Open(f.file)
	if err != nil {
		return err
	}
	defer file.Close()
	f.plan = plan{path: f.file, lines: map[string]int{}}
	documents, err := strictyaml.Read(file)
	if err == nil {
		if len(documents) > 1 {
			documents[1].Errorf("a second document begins, and a plan has one")
		}
		f.applyPlan(documents[0], cmd.Flags())
		err = documents[0].Err()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.file, err)
	}
	return nil
}

// applyPlan sets the flags that the command line has left open, and keeps the rest in f.plan.
func (f *runFlags) applyPlan(document *strictyaml.Node, flags *pflag.FlagSet) {
	p := &f.plan
	// Inputs of one kind on the command line override those of the other, too.
	hasInputDir, hasInputs := flags.Changed("input-dir"), flags.Changed("input")
	// The value for an overridden flag goes to a spare copy of the flag, so that it is still checked.
	var spare cobra.Command
	new(runFlags).registerAll(&spare)
	known := []string{"program", "args", "env", "inputs", "groups"}
	spare.Flags().VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(notInPlans, flag.Name) {
			known = append(known, flag.Name)
		}
	})
	var program string
	var args []string
	for _, key := range checkKeys(document, known...) {
		switch n := document.Field(key); {
		case key == "program":
			program, p.lines[key] = n.Text(), n.Line
		case key == "args":
			args = n.Texts()
		case key == "env":
			for _, name := range checkKeys(n) {
				if name == "" || strings.ContainsAny(name, "=\x00") {
					n.Field(name).Errorf("no variable can be named %q", name)
				}
				p.env = append(p.env, name+"="+n.Field(name).Text())
			}
		case key == "inputs":
			p.lines["input"] = n.Line
			for _, name := range checkKeys(n) {
				path := n.Field(name)
				if strings.Contains(name, "=") || path.Text() == "" {
					path.Errorf("the input %q needs a path, and a name without =", name)
				}
				if !hasInputDir && !slices.ContainsFunc(f.inputs, func(given string) bool { return strings.HasPrefix(given, name+"=") }) {
					f.inputs = append(f.inputs, name+"="+p.resolve(path.Text()))
				}
			}
		case key == "groups":
			p.readGroups(n)
		case flags.Changed(key), key == "input-dir" && hasInputs, f.adds() && slices.Contains(driverFlagNames, key):
			p.setFlag(spare.Flags().Lookup(key), n)
		default:
			p.lines[key] = n.Line
			p.setFlag(flags.Lookup(key), n)
		}
	}
	if program != "" {
		p.command = append([]string{p.findProgram(program)}, args...)
	}
}

// checkKeys returns a mapping's keys, or none after an error. Each must have a value, and
// be one of the known keys if any are given.
func checkKeys(n *strictyaml.Node, known ...string) []string {
	n.Name = "the value"
	if !n.Present() {
		n.Fail("is missing")
	}
	for _, key := range n.Keys() {
		value := n.Field(key)
		value.Name = "the value"
		if known != nil && !slices.Contains(known, key) {
			value.Errorf("unknown key %q; the keys here are: %s", key, strings.Join(slices.Sorted(slices.Values(known)), ", "))
		} else if !value.Present() {
			value.Fail("is missing")
		}
		if n.Err() != nil {
			return nil
		}
	}
	return n.Keys()
}

// findProgram takes a bare name for a command on PATH, unless there is such a file beside the plan.
func (p *plan) findProgram(program string) string {
	if _, err := os.Stat(p.resolve(program)); err == nil || strings.ContainsAny(program, `/\`) {
		program = p.resolve(program)
		if filepath.IsLocal(program) {
			program = "." + string(filepath.Separator) + program
		}
	}
	if _, err := os.Stat(program); err != nil {
		if _, err := exec.LookPath(program); err != nil {
			p.programErr = app.ForFlag("program", fmt.Errorf("there is no program %q: it is no file, folder or command on PATH", program))
		}
	}
	return program
}

func (p *plan) resolve(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(p.path), path)
}

func (p *plan) setFlag(flag *pflag.Flag, n *strictyaml.Node) {
	flag.Changed = true
	var value string
	switch list, isList := flag.Value.(pflag.SliceValue); {
	case isList:
		_ = list.Replace(n.Texts()) // a list of strings takes any
		return
	case flag.Value.Type() == "bool":
		var on bool
		n.Decode(&on, "true or false")
		value = strconv.FormatBool(on)
	case flag.Value.Type() == "int":
		value = strconv.Itoa(n.Int())
	case slices.Contains(pathKeys, flag.Name):
		value = p.resolve(n.Text())
	default:
		value = n.Text()
	}
	if err := flag.Value.Set(value); err != nil {
		n.Errorf("%s cannot be %q: %v", flag.Name, value, strings.TrimPrefix(err.Error(), "time: "))
	}
}

func (p *plan) readGroups(list *strictyaml.Node) {
	for _, n := range list.Items() {
		if len(p.groups) == driver.MaxGroups {
			n.Errorf("there are more groups than the limit, %d", driver.MaxGroups)
			return
		}
		checkKeys(n, "name", "leader", "members", "size", "min", "max", "flat", "fan-out", "patience", "stall-limit", "operators")
		g := driver.Group{
			Name: n.Field("name").Text(), Leader: n.Field("leader").Text(), Members: n.Field("members").Texts(),
			Size: n.Field("size").Int(), Min: n.Field("min").Int(), Max: n.Field("max").Int(),
			Shape: topology.Shape{FanOut: n.Field("fan-out").Int()},
		}
		n.Field("flat").Decode(&g.Shape.Flat, "true or false")
		n.Field("patience").Decode(&g.Patience, "a time, such as 30s")
		n.Field("stall-limit").Decode(&g.StallLimit, "a time, such as 30s")
		for _, op := range n.Field("operators").Items() {
			checkKeys(op, "name", "root")
			g.Operators = append(g.Operators, driver.Operator{Name: op.Field("name").Text(), Root: op.Field("root").Text()})
		}
		p.groups, p.groupLines = append(p.groups, g), append(p.groupLines, n.Line)
	}
}

// tasks returns how many the groups take to start, or 0.
func (p *plan) tasks() (n int) {
	for _, g := range p.groups {
		n = max(n, g.Size)
	}
	return n
}

// members returns the ids that the groups list, in that order, if each lists its own.
func (p *plan) members() (ids []string) {
	listed := map[string]bool{}
	for _, g := range p.groups {
		if len(g.Members) == 0 {
			return nil
		}
		for _, id := range g.Members {
			if !listed[id] {
				listed[id], ids = true, append(ids, id)
			}
		}
	}
	return ids
}

// checkGroups finds the first group that a driver would refuse.
func (p *plan) checkGroups(c driver.Config) error {
	for i, g := range p.groups {
		c.Groups = []driver.Group{g}
		if slices.ContainsFunc(p.groups[:i], func(earlier driver.Group) bool { return earlier.Name == g.Name }) {
			c.Groups = append(c.Groups, g)
		}
		if err := c.Check(); err != nil {
			return fmt.Errorf("%s: line %d: %w", p.path, p.groupLines[i], err)
		}
	}
	return nil
}

// locate adds its line to the error of a flag that the plan has set.
func (p *plan) locate(err error) error {
	switch flagErr, _ := errors.AsType[app.FlagError](err); {
	case p.lines[flagErr.Flag] > 0:
		return fmt.Errorf("%s: line %d: %s", p.path, p.lines[flagErr.Flag], strings.TrimPrefix(err.Error(), "--"))
	case p.path != "" && flagErr.Flag == "tasks":
		return fmt.Errorf("%s: it needs the key tasks, or else: %w", p.path, err)
	}
	return err
}
