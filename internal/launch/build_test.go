//go:build unix

package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// workspace moves to a folder of programs, good and bad, and returns the
// temporary folder that Build will use.
func workspace(t *testing.T) (temp string) {
	t.Helper()
	temp = t.TempDir()
	t.Chdir(t.TempDir())
	t.Setenv("TMPDIR", temp)
	for path, text := range map[string]string{
		"mod/go.mod":         "module example.com/mod\ngo 1.26\n",
		"mod/hello/main.go":  "package main\nfunc main() { println(`hello`) }\n",
		"mod/broken/main.go": "package main\nfunc main() { nonesuch() }\n",
		"mod/lib/lib.go":     "package lib\n",
		"notes.txt":          "",
		"train.sh":           "#!/bin/sh\n",
	} {
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(text), 0o600))
	}
	check(t, os.Chmod("train.sh", 0o700))
	return temp
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestBuildCompilesAFolderOfAnotherModule(t *testing.T) {
	temp := workspace(t)
	path, cleanup, err := Build(t.Context(), "mod/hello", t.Output())
	check(t, err)
	if out, err := exec.Command(path).CombinedOutput(); string(out) != "hello\n" {
		t.Errorf("the program gave %q, %v", out, err)
	}
	if buildDir(path) != filepath.Dir(path) {
		t.Errorf("a guard would not remove %s", path)
	}
	cleanup()
	wantEmpty(t, temp)
}

func TestBuildLeavesExecutablesAlone(t *testing.T) {
	workspace(t)
	for _, program := range []string{"./train.sh", "sh"} {
		path, cleanup, err := Build(t.Context(), program, io.Discard)
		check(t, err)
		cleanup()
		if !isExecutable(path) || buildDir(path) != "" {
			t.Errorf("%s gave %s, which is gone or at a guard's mercy", program, path)
		}
	}
}

func TestBuildExplainsFailures(t *testing.T) {
	temp := workspace(t)
	fails := func(program, want string) {
		t.Helper()
		var stderr strings.Builder
		_, _, err := Build(t.Context(), program, &stderr)
		if err == nil || !strings.Contains(stderr.String()+err.Error(), want) {
			t.Errorf("%s: got %v after %q, want %q", program, err, &stderr, want)
		}
	}
	fails("./nonesuch", "not found")
	fails("./notes.txt", "not executable")
	fails("train.sh", "write ./train.sh")
	fails("mod/hello/main.go", "folder, ./mod/hello")
	fails("./mod", "without Go files")
	fails("./mod/lib", "package lib, not package main")
	fails("./mod/broken", "undefined: nonesuch")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Build(ctx, "./mod/hello", io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
	t.Setenv("PATH", "")
	fails("./mod/hello", "needs the go command")
	wantEmpty(t, temp)
}
