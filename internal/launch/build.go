package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/build"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// Build returns the executable that program stands for. That is a path, a name
// on PATH, or the folder of a main package, which it compiles with the
// compiler's messages going to stderr. Unless it fails, the caller must call
// cleanup once the executable is no longer needed.
func Build(ctx context.Context, program string, stderr io.Writer) (path string, cleanup func(), err error) {
	info, statErr := os.Stat(program)
	if statErr == nil && !info.IsDir() && filepath.Ext(program) == ".go" {
		return "", nil, fmt.Errorf("%s is a Go file: name its package's folder, %s", program, explicit(filepath.Dir(program)))
	}
	if path, err := exec.LookPath(program); err == nil {
		return path, func() {}, nil
	}
	switch {
	case errors.Is(statErr, fs.ErrNotExist):
		err = fmt.Errorf("program %q not found: it is no file, folder or command on PATH", program)
	case statErr != nil:
		err = statErr
	case info.IsDir():
		return compile(ctx, program, stderr)
	case isExecutable(explicit(program)):
		err = fmt.Errorf("%s is not on PATH: write %s for the file in this folder", program, explicit(program))
	default:
		err = fmt.Errorf("%s is not executable", program)
	}
	return "", nil, err
}

func compile(ctx context.Context, folder string, stderr io.Writer) (path string, cleanup func(), err error) {
	// Any other fault of the package is the compiler's to explain.
	switch pkg, err := build.ImportDir(folder, 0); {
	case errors.As(err, new(*build.NoGoError)) && len(pkg.IgnoredGoFiles) == 0:
		return "", nil, fmt.Errorf("%s is a folder without Go files", folder)
	case err == nil && pkg.Name != "main":
		return "", nil, fmt.Errorf("%s is package %s, not package main", folder, pkg.Name)
	}
	goTool, err := exec.LookPath("go")
	if err != nil {
		return "", nil, fmt.Errorf("building %s needs the go command on PATH: install Go, or name an executable", folder)
	}
	source, sourceErr := filepath.Abs(folder)
	temp, tempErr := filepath.Abs(os.TempDir())
	if err := cmp.Or(sourceErr, tempErr); err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp(temp, buildPrefix())
	if err != nil {
		return "", nil, fmt.Errorf("building %s: %w", folder, err)
	}
	cleanup = func() { _ = os.RemoveAll(dir) }
	path = filepath.Join(dir, filepath.Base(source))
	if runtime.GOOS == "windows" {
		path += ".exe"
	}

	// As with go run, a checkout that git cannot read is no reason to fail.
	cmd := exec.CommandContext(ctx, goTool, "build", "-buildvcs=false", "-o", path, ".")
	cmd.Dir = source                                 // which may be in another module
	cmd.Env = append(cmd.Environ(), "GOTMPDIR="+dir) // a killed build cannot clear up
	cmd.Stdout, cmd.Stderr = stderr, stderr
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		cleanup()
		return "", nil, fmt.Errorf("building %s: %w", folder, cmp.Or(context.Cause(ctx), err))
	}
	return path, cleanup, nil
}

// buildPrefix holds our process id, so that a guard never removes the program
// of another launcher.
func buildPrefix() string {
	return fmt.Sprintf("copse-build-%d-", os.Getpid())
}

// buildDir returns the folder that Build made for program, or "" if it made none.
func buildDir(program string) string {
	if dir := filepath.Dir(program); strings.HasPrefix(filepath.Base(dir), buildPrefix()) {
		return dir
	}
	return ""
}

// explicit spells path so that it cannot be taken for a command on PATH.
func explicit(path string) string {
	if path == "." || !filepath.IsLocal(path) {
		return path
	}
	return "." + string(filepath.Separator) + filepath.Clean(path)
}

func isExecutable(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}
