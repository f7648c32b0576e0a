package study

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/copse/copse/driver/study/search"
)

// A Command says what to run for each trial, and where its metrics appear.
//
// In Args and Env, ${trialParameters.NAME} stands for the value of the parameter of
// that name, and NameReference and FolderReference for the trial's own. A value is
// put in as it is: no shell sees it, and it never becomes two arguments.
type Command struct {
	// Args has the program, which is an executable or a Go package's folder, and then
	// its arguments.
	Args []string `json:"args"`
	// Env holds KEY=VALUE additions to this process's environment.
	Env []string `json:"env,omitempty"`
	// Dir is the working folder. The default is this process's.
	Dir string `json:"dir,omitempty"`
	// Timeout, if set, fails a trial that takes longer.
	Timeout time.Duration `json:"timeout,omitempty"`

	// Source is where the objective's metrics are looked for. Those of package report
	// are taken in any case.
	Source Source `json:"source,omitempty"`
	// File is the name, within the trial's folder, of a TextFile or JSONFile.
	File string `json:"file,omitempty"`
	// Filters, if any, find metrics in text in place of the rule for name=value. Each
	// is a regular expression whose first two groups are a name and a value.
	Filters []string `json:"filters,omitempty"`
}

// A Source is a place for metrics.
type Source string

// The sources.
const (
	Output   Source = ""      // standard output and standard error
	TextFile Source = "text"  // lines like those of Output
	JSONFile Source = "json"  // objects, with a field for each metric
	Calls    Source = "calls" // only package report
)

// What a Command can refer to, besides parameters.
const (
	NameReference   = "${trialSpec.Name}"
	FolderReference = "${trialSpec.Folder}"
)

// ParameterReference returns what stands for a parameter's value in a Command.
func ParameterReference(name string) string { return "${trialParameters." + name + "}" }

var reference = regexp.MustCompile(`\$\{trial(Parameters|Spec)\.[^}]*\}`)

func (c Command) check(space search.Space) error {
	known := []string{NameReference, FolderReference}
	for _, p := range space {
		known = append(known, ParameterReference(p.Name))
	}
	for _, text := range slices.Concat(c.Args, c.Env) {
		for _, found := range reference.FindAllString(text, -1) {
			if !slices.Contains(known, found) {
				return fmt.Errorf("the command has %s; the known references are %s", found, strings.Join(known, ", "))
			}
		}
	}
	switch {
	case !slices.Contains([]Source{Output, TextFile, JSONFile, Calls}, c.Source):
		return fmt.Errorf("unknown source of metrics, %q", c.Source)
	case c.inFile() && (!validName.MatchString(c.File) || c.File == modelName || c.File == outputName):
		return fmt.Errorf("the metrics file is named %q, and needs a plain name other than %s and %s", c.File, modelName, outputName)
	case len(c.Filters) > 0 && c.Source != Output && c.Source != TextFile:
		return errors.New("filters are for metrics in text")
	case c.Timeout < 0:
		return errors.New("the command's timeout is negative")
	}
	for _, filter := range c.Filters {
		pattern, err := regexp.Compile(filter)
		if err != nil {
			return fmt.Errorf("the filter for metrics: %w", err)
		}
		if pattern.NumSubexp() < 2 {
			return fmt.Errorf("the filter `%s` needs two groups: a metric's name, and its value", filter)
		}
	}
	return nil
}

func (c Command) inFile() bool { return c.Source == TextFile || c.Source == JSONFile }

// fill returns the command for one trial. It replaces references in one pass, so that
// a value is never taken for one.
func (c Command) fill(values search.Values, name, folder string) (_ Command, err error) {
	replacements := map[string]string{NameReference: name}
	if replacements[FolderReference], err = c.folderArgument(folder); err != nil {
		return c, err
	}
	for parameter, value := range values {
		replacements[ParameterReference(parameter)] = value
	}
	c.Args, c.Env = slices.Clone(c.Args), slices.Clone(c.Env)
	for _, texts := range [][]string{c.Args, c.Env} {
		for i, text := range texts {
			texts[i] = reference.ReplaceAllStringFunc(text, func(found string) string { return replacements[found] })
		}
	}
	return c, nil
}

var plainPath = regexp.MustCompile(`^[\pL\pN_./\\:@+,=-]+$`)

// folderArgument returns an absolute folder as the command is to be told it. A script that
// names /katib/log needs no quotes, and would split "/home/My Work/log" in two.
func (c Command) folderArgument(folder string) (string, error) {
	isScript := func(arg string) bool {
		return strings.Contains(arg, FolderReference) && strings.ContainsAny(arg, " \n")
	}
	if plainPath.MatchString(folder) || !slices.ContainsFunc(c.Args, isScript) {
		return folder, nil
	}
	base, _ := filepath.Abs(c.Dir) // or "", to which nothing is relative
	if relative, _ := filepath.Rel(base, folder); plainPath.MatchString(relative) {
		return relative, nil
	}
	return "", fmt.Errorf("its script would misread the path %q: keep the study in a folder without spaces or other special characters", folder)
}
