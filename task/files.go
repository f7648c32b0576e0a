package task

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An Input is an open input of a task. What is read from it counts in the run's
// record, and its errors, other than io.EOF, match [ErrDataSource].
type Input struct {
	file  *os.File
	count *inputCount
}

// Read is as for an io.Reader.
func (in *Input) Read(p []byte) (int, error) { return in.counted(in.file.Read(p)) }

// ReadAt is as for an io.ReaderAt.
func (in *Input) ReadAt(p []byte, offset int64) (int, error) {
	return in.counted(in.file.ReadAt(p, offset))
}

func (in *Input) counted(n int, err error) (int, error) {
	in.count.bytes.Add(uint64(n))
	return n, sourceError(err)
}

// Seek is as for an io.Seeker.
func (in *Input) Seek(offset int64, whence int) (int64, error) {
	at, err := in.file.Seek(offset, whence)
	return at, sourceError(err)
}

// Stat describes the input's file.
func (in *Input) Stat() (fs.FileInfo, error) {
	info, err := in.file.Stat()
	return info, sourceError(err)
}

// Close closes the input.
func (in *Input) Close() error { return sourceError(in.file.Close()) }

func sourceError(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return outcomeError{err, ErrDataSource}
}

// Open opens an input. With Config.InputDir, the name is a path within that folder,
// with slashes. With Config.Inputs it is one of their names or, if that stands for
// a folder, the name, a slash and a path within it.
func (t *Task) Open(name string) (*Input, error) {
	path, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, sourceError(err)
	}
	return &Input{file, t.countOf(name)}, nil
}

// AddExamples adds to the number of examples, such as rows, that the run's record
// gives for an input. The name may also stand for a source that is no file.
func (t *Task) AddExamples(input string, n int) { t.countOf(input).examples.Add(uint64(max(n, 0))) }

// Inputs returns, sorted, the names that [Task.Open] takes: those of Config.Inputs,
// or of what is directly in Config.InputDir.
func (t *Task) Inputs() ([]string, error) {
	names := slices.Sorted(maps.Keys(t.config.Inputs))
	if t.config.InputDir == "" {
		return names, nil
	}
	entries, err := os.ReadDir(t.config.InputDir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, sourceError(err)
}

// OutputDir returns a folder of this task's own, which it makes if need be. It is
// in Config.OutputDir, named after the task's id, and so the same after a restart.
func (t *Task) OutputDir() (string, error) {
	name := url.QueryEscape(t.ID()) // an id may hold anything, and no two may share a folder
	if strings.Trim(name, ".") == "" {
		name = strings.ReplaceAll(name, ".", "%2E")
	}
	dir := filepath.Join(t.outputRoot(), name)
	return dir, os.MkdirAll(dir, 0o777)
}

func (t *Task) outputRoot() string { return cmp.Or(t.config.OutputDir, "output") }

func invalid(format string, args ...any) error {
	return outcomeError{fmt.Errorf(format, args...), ErrInvalidArgument}
}

var errBothInputs = invalid("the task has both an input folder and named inputs, and may have only one or the other")

// locate returns the path of an input that exists.
func (t *Task) locate(name string) (string, error) {
	c := t.config
	root, within := c.InputDir, name
	switch path, named := c.Inputs[name]; {
	case c.InputDir != "" && len(c.Inputs) > 0:
		return "", errBothInputs
	case named:
		root, within = path, "."
	case len(c.Inputs) > 0:
		var first string
		first, within, _ = strings.Cut(name, "/")
		root, named = c.Inputs[first]
		if !named {
			return "", invalid("there is no input %q; there are: %s", name, strings.Join(slices.Sorted(maps.Keys(c.Inputs)), ", "))
		}
	case c.InputDir == "":
		return "", invalid("there is no input %q, nor any other; give it with copse run --input or --input-dir", name)
	}
	if root == "" || !filepath.IsLocal(within) {
		return "", invalid("the input %q has no path, or one that leads out of its folder", name)
	}
	path := filepath.Join(root, within)
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", invalid("the input %q is missing: %w", name, err)
	}
	return path, sourceError(err)
}

// checkFiles finds, before the start, what the work would find only later.
func (t *Task) checkFiles(needs []string) error {
	if dir := t.config.InputDir; dir != "" {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return invalid("the input folder, %s, is missing or is no folder", dir)
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(t.config.Inputs)), needs) {
		if _, err := t.locate(name); err != nil {
			return err
		}
	}
	if t.config.OutputDir == "" {
		return nil
	}
	_, err := t.OutputDir()
	return err
}
