package run

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// planError returns what copse run makes of a plan, short of running it.
func planError(t testing.TB, text string) error {
	var f runFlags
	cmd := &cobra.Command{}
	f.registerAll(cmd)
	f.file = filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(f.file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := f.readPlan(cmd); err != nil {
		return err
	}
	return f.plan.locate(cmp.Or(f.plan.programErr, f.check(cmd)))
}

var badPlans = map[string]string{
	"tasks: 2\nrestart: 3":                   `line 2: unknown key "restart"; the keys here are: admin,`,
	"tasks: 2\n\nlimits:\n  min: 1":          `line 3: unknown key "limits"`,
	"tasks: 2.5":                             `line 1: the value is "2.5", and must be a whole number`,
	"tasks:":                                 "line 1: the value is missing",
	"tasks: [1]":                             "line 1: the value must be a whole number",
	"# none\ntasks: 0":                       "line 2: give the number of tasks",
	"tasks: 2\nmin: 3":                       "line 2: min is 3, and must be from 1 to the number of tasks, 2",
	"tasks: 2\ntasks: 3":                     `line 2: mapping key "tasks" already defined at line 1`,
	"tasks: 2\npatience: 10":                 `line 2: patience cannot be "10": missing unit`,
	"tasks: 2\nlink: smoke":                  "line 2: ",
	"tasks: 2\nports: many":                  "line 2: ",
	"tasks: 2\nkeep-size: 64":                "line 2: keep-size cannot be",
	"tasks: 2\nplaintext: maybe":             `line 2: the value is "maybe", and must be true or false`,
	"tasks: 2\nids: [a, a]":                  "line 2: the task's id \"a\" is listed twice",
	"tasks: 2\nargs: -k 3":                   "line 2: the value must be a list",
	"tasks: 2\nenv: {A=B: c}":                `line 2: no variable can be named "A=B"`,
	"tasks: 1\ninputs: {a: b}\ninput-dir: c": "line 3: input-dir does not go with named inputs",
	"groups:\n- name: a\n  size: 2\n- name: b\n  sise: 2":      `line 5: unknown key "sise"`,
	"groups:\n- name: a\n  size: 2\n- name: a\n  size: 2":      `line 4: group "a": it is declared twice`,
	"tasks: 2\ngroups:\n- {name: a, size: 2, min: 3}":          `line 3: group "a": the minimum is 3`,
	"tasks: 2\ngroups:\n- {name: a, size: 2, stall-limit: 30}": `line 3: the value is "30", and must be a time`,
	"tasks: 2\n\tmin: 1":        "line 2: ",
	"tasks: 2\n---\ntasks: 3":   "line 2: a second document begins",
	"tasks: 2\nprogram: ./nope": "line 2: there is no program",
	"min: 2":                    "it needs the key tasks",
	"- tasks":                   "line 1: the value must be keys with values",
	"# nothing":                 "it is empty",
}

func TestBadPlanNamesItsLine(t *testing.T) {
	for text, want := range badPlans {
		if err := planError(t, text); err == nil || !strings.Contains(err.Error(), "job.yaml: "+want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestPlanMayBeSavedInManyWays(t *testing.T) {
	for _, text := range []string{
		"\ufefftasks: 2\r\nmin: 1\r\n",
		"\xff\xfet\x00a\x00s\x00k\x00s\x00:\x00 \x002\x00",
		`{"tasks": "2", "plaintext": true, "args": [1, 2.50, yes]}`,
		"---\ntasks: 010\nmin: 10\nplaintext: yes\n---\n",
		"groups:\n- &g {name: a, size: 2}\n- {<<: *g, name: b}",
	} {
		if err := planError(t, text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzPlan(f *testing.F) {
	for text := range badPlans {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if err := planError(t, text); err != nil && err.Error() == "" {
			t.Error("the error is empty")
		}
	})
}
