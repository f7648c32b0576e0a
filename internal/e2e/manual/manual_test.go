//go:build unix

package manual

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/copse/copse/internal/cli"
)

const (
	module = "github.com/copse/copse"
	root   = "../../.."
	// timeout turns a hang into a failure, and leaves time for a build with an empty cache.
	timeout = 5 * time.Minute
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"copse": func() { os.Exit(cli.Main()) }})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readPage(name string) string { return string(must(os.ReadFile(filepath.Join(root, name)))) }

func TestPages(t *testing.T) {
	names := []string{"README.md"}
	for _, entry := range must(os.ReadDir(root + "/docs")) {
		// That page's files belong in Copse's own packages, so the tests of package plan build them.
		if filepath.Ext(entry.Name()) == ".md" && entry.Name() != "adding-a-collective.md" {
			names = append(names, "docs/"+entry.Name())
		}
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			if err := checkPage(t, readPage(name)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}

func TestDriftIsFound(t *testing.T) {
	const program = "```go\npackage main\nfunc main() { println(1) }\n```\n"
	for page, want := range map[string]string{
		program: "never run",
		program + "```console\n$ go run .\n2\n```":                           "the page shows",
		program + "```console\n$ go run . && false\n1\n```":                  "exit status 1",
		program + "```console\n$ true\n```\n```yaml job.yaml\ntasks: 1\n```": "never run",
		program + "```yaml\ntasks: 1\n```":                                   "names no file",
		"```go\nif err != nil {\n```":                                        "expected",
		"```go\nerr := g.Rounds(ctx, body)\n```":                             "g.Rounds undefined",
		"```go\ntask.Checkpoint(dir)\n```":                                   "not enough arguments",
		"```go\nfunc main() { task.Start(train) }\n```":                      "undefined: task.Start",
	} {
		if err := checkPage(t, page); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q, for:\n%s", err, want, page)
		}
	}
}

// checkPage returns the first problem in a page.
func checkPage(t *testing.T, page string) error {
	var dir string // of the page's module, once it has a file
	var unused *block
	for _, b := range blocksOf(page) {
		var err error
		switch {
		case b.file == "main.go" && unused != nil && unused.file == b.file:
			err = errors.New("the program before this one is never run")
		case b.file != "":
			if dir == "" {
				dir = newModule(t)
			}
			unused, err = &b, writeFile(dir, b.file, b.text)
		case dir != "" && b.language == "console":
			unused, err = nil, runSession(t.Context(), dir, b)
		case dir != "" && b.language == "yaml":
			err = errors.New("the plan's fence names no file")
		case b.language == "go":
			err = checkFragment(b.text)
		}
		if err != nil {
			return fmt.Errorf("the block at line %d: %w", b.line, err)
		}
	}
	if unused != nil {
		return fmt.Errorf("%s, at line %d, is never run: put a console block below it", unused.file, unused.line)
	}
	return nil
}

// newModule returns the folder of a module that has this checkout's dependencies, and so
// needs no network.
func newModule(t *testing.T) string {
	dir := t.TempDir()
	requirements := strings.Replace(readPage("go.mod"), "module "+module, "module example", 1) +
		fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", module, must(filepath.Abs(root)))
	if err := errors.Join(writeFile(dir, "go.mod", requirements), writeFile(dir, "go.sum", readPage("go.sum"))); err != nil {
		t.Fatal(err)
	}
	return dir
}

func writeFile(dir, name, text string) error {
	path := filepath.Join(dir, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
}

// runSession lets a command fail only if the page shows copse's message for that.
func runSession(ctx context.Context, dir string, b block) error {
	for _, c := range commandsOf(b) {
		output, err := shell(ctx, dir, c.line)
		if showsFailure := strings.Contains("\n"+c.output, "\ncopse: "); (err != nil) != showsFailure {
			return fmt.Errorf("%s ended with the error %v, and printed:\n%s", c.line, err, output) //nolint:errorlint // it may be nil
		}
		if !slices.Equal(stableLines(output), stableLines(c.output)) {
			return fmt.Errorf("%s printed:\n%sand the page shows:\n%s", c.line, output, c.output)
		}
	}
	return nil
}

// shell runs a command with a home of its own, which keeps its jobs out of the user's list.
// Go keeps the user's caches.
func shell(ctx context.Context, dir, line string) (output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	caches := strings.Split(string(must(exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output())), "\n")
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = append(os.Environ(), "HOME="+dir, "XDG_CACHE_HOME="+filepath.Join(dir, ".cache"),
		"GOCACHE="+caches[0], "GOMODCACHE="+caches[1], "GOPROXY=off", "GOWORK=off", "GOFLAGS=-buildvcs=false")
	out, err := cmd.CombinedOutput()
	return string(out), err
}
