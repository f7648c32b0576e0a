package run

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/copse/copse/internal/cli/app"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/copse/copse/driver"
)

// maxPlan is the size in bytes of the largest plan file.
const maxPlan = 1 << 20

// A plan is what a plan file gives besides flags. Its other keys are the names of flags.
type plan struct {
	path    string
	command []string
	// flaw is why the command cannot run, which matters only if no other is given.
	flaw   error
	env    []string
	groups []driver.Group
	// lines holds those of the flags that it has set, and groupLines those of the groups.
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
	text, err := io.ReadAll(io.LimitReader(file, maxPlan+1))
	if err != nil {
		return err
	}
	if len(text) > maxPlan {
		return fmt.Errorf("%s is larger than the limit for a plan, %d bytes", f.file, maxPlan)
	}
	f.plan.path = f.file
	if err := f.parsePlan(text, cmd.Flags()); err != nil {
		return fmt.Errorf("%s: %w", f.file, err)
	}
	return nil
}

func (f *runFlags) parsePlan(text []byte, flags *pflag.FlagSet) error {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return errors.New("it is empty")
	}
	if err == nil {
		if err = decoder.Decode(&second); err == nil && second.Content[0].Tag != "!!null" {
			return errorAt(&second, "a second document begins, and a plan has one")
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return plainYAML(err)
	}

	p := &f.plan
	p.lines = map[string]int{}
	// Inputs of one kind on the command line override those of the other, too.
	hasInputDir, hasInputs := flags.Changed("input-dir"), flags.Changed("input")
	var program string
	var args []string
	keys := readers{
		"program": func(n *yaml.Node) error {
			p.lines["program"] = n.Line
			return scalar(&program, "a program")(n)
		},
		"args": list(&args),
		"env": pairs(func(name, value string) error {
			if name == "" || strings.ContainsAny(name, "=\x00") {
				return fmt.Errorf("no variable can be named %q", name)
			}
			p.env = append(p.env, name+"="+value)
			return nil
		}),
		"inputs": func(n *yaml.Node) error {
			p.lines["input"] = n.Line
			return pairs(func(name, path string) error {
				if strings.Contains(name, "=") || path == "" {
					return fmt.Errorf("the input %q needs a path, and a name without =", name)
				}
				if !hasInputDir && !slices.ContainsFunc(f.inputs, func(given string) bool { return strings.HasPrefix(given, name+"=") }) {
					f.inputs = append(f.inputs, name+"="+p.resolve(path))
				}
				return nil
			})(n)
		},
		"groups": each(p.readGroup),
	}
	var unused cobra.Command
	new(runFlags).registerAll(&unused)
	flags.VisitAll(func(flag *pflag.Flag) {
		overridden := flag.Changed || flag.Name == "input-dir" && hasInputs || f.adds() && slices.Contains(driverFlagNames, flag.Name)
		if !slices.Contains(notInPlans, flag.Name) {
			keys[flag.Name] = func(n *yaml.Node) error {
				if overridden { // it is still checked, for the day on which it is not
					return (&plan{lines: map[string]int{}}).readFlag(unused.Flags().Lookup(flag.Name), n)
				}
				return p.readFlag(flag, n)
			}
		}
	})
	if err := keys.read(document.Content[0]); err != nil {
		return err
	}
	if program != "" {
		// A bare name is a command on PATH, unless there is such a file beside the plan.
		if _, err := os.Stat(p.resolve(program)); err == nil || strings.ContainsAny(program, `/\`) {
			if program = p.resolve(program); filepath.IsLocal(program) {
				program = "." + string(filepath.Separator) + program
			}
		}
		if _, err := os.Stat(program); err != nil {
			if _, err := exec.LookPath(program); err != nil {
				p.flaw = app.Blame("program", fmt.Errorf("there is no program %q: it is no file, folder or command on PATH", program))
			}
		}
		p.command = append([]string{program}, args...)
	}
	return nil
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

func (p *plan) readFlag(flag *pflag.Flag, n *yaml.Node) error {
	p.lines[flag.Name], flag.Changed = n.Line, true
	if slice, ok := flag.Value.(pflag.SliceValue); ok {
		var values []string
		if err := list(&values)(n); err != nil {
			return err
		}
		return slice.Replace(values)
	}
	var value string
	var err error
	switch on, number := false, 0; flag.Value.Type() {
	case "bool":
		err = scalar(&on, "true or false")(n)
		value = strconv.FormatBool(on)
	case "int":
		err = whole(&number)(n)
		value = strconv.Itoa(number)
	default:
		err = scalar(&value, "a single value")(n)
	}
	if err != nil {
		return err
	}
	if slices.Contains(pathKeys, flag.Name) {
		value = p.resolve(value)
	}
	if err := flag.Value.Set(value); err != nil {
		return errorAt(n, "%s cannot be %q: %v", flag.Name, value, strings.TrimPrefix(err.Error(), "time: "))
	}
	return nil
}

func (p *plan) readGroup(n *yaml.Node) error {
	if len(p.groups) == driver.MaxGroups {
		return errorAt(n, "there are more groups than the limit, %d", driver.MaxGroups)
	}
	var g driver.Group
	const duration = "a time, such as 30s"
	err := readers{
		"name": scalar(&g.Name, "a name"), "leader": scalar(&g.Leader, "a task's id"), "members": list(&g.Members),
		"size": whole(&g.Size), "min": whole(&g.Min), "max": whole(&g.Max),
		"flat": scalar(&g.Shape.Flat, "true or false"), "fan-out": whole(&g.Shape.FanOut),
		"patience": scalar(&g.Patience, duration), "stall-limit": scalar(&g.StallLimit, duration),
		"operators": each(func(n *yaml.Node) error {
			var op driver.Operator
			err := readers{"name": scalar(&op.Name, "a name"), "root": scalar(&op.Root, "a task's id")}.read(n)
			g.Operators = append(g.Operators, op)
			return err
		}),
	}.read(n)
	p.groups, p.groupLines = append(p.groups, g), append(p.groupLines, n.Line)
	return err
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
	switch fault, _ := errors.AsType[app.FlagError](err); {
	case p.lines[fault.Flag] > 0:
		return fmt.Errorf("%s: line %d: %s", p.path, p.lines[fault.Flag], strings.TrimPrefix(err.Error(), "--"))
	case p.path != "" && fault.Flag == "tasks":
		return fmt.Errorf("%s: it needs the key tasks, or else: %w", p.path, err)
	}
	return err
}
