package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Inputs are the files that a run's state is computed from.
type Inputs struct {
	// Paths holds files and folders by name. The name of the input folder is empty.
	Paths map[string]string
	// Output is the folder that the job writes to. Like the checkpoints' own, it does not
	// count as part of a folder above it.
	Output string
}

// A digest identifies one input, wherever that lies. A pipe or a device has only a name.
type digest struct {
	name string
	// layout covers the names and sizes of the input's files, and stamp their times.
	layout, stamp string
	// content covers their bytes. It is empty until they have all been read.
	content string
}

// A measurement is a digest, with what else the walk through the input has found.
type measurement struct {
	digest
	// cost is the work of reading the input, in bytes.
	cost int64
	// newest is the file in a folder that was modified last.
	newest string
}

// openCost is the number of bytes that can be read in the time that it takes to open a file.
const openCost = 64 << 10

var errStopped = errors.New("the task was stopped")

// A walk goes through one input, in the order of its names.
type walk struct {
	layout, stamp, content *xxhash.Digest
	// buffer is nil unless the walk reads the files.
	buffer []byte
	stop   func() bool
	// The folders that the job writes to are nil if they are missing.
	checkpoints, output fs.FileInfo

	cost       int64
	newest     string
	newestTime time.Time
}

// measure walks through an input, and reads its files if asked to. It never opens a pipe.
func (f *File) measure(name string, read bool, stop func() bool) (measurement, error) {
	root := f.Inputs.Paths[name]
	info, err := os.Stat(root)
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return measurement{digest: digest{name: name}}, err
	}
	w := walk{layout: xxhash.New(), stamp: xxhash.New(), content: xxhash.New(), stop: stop}
	if read {
		w.buffer = make([]byte, 1<<20)
	}
	w.checkpoints, _ = os.Stat(f.Dir)
	w.output, _ = os.Stat(f.Inputs.Output)
	if err := w.visit(root, "", info, nil); err != nil {
		return measurement{}, err
	}
	m := measurement{digest{name: name, layout: string(w.layout.Sum(nil)), stamp: string(w.stamp.Sum(nil))}, w.cost, w.newest}
	if read {
		m.content = string(w.content.Sum(nil))
	}
	return m, nil
}

// visit takes the file at path, which has the given name within the input, and the folders above it.
func (w *walk) visit(path, name string, info fs.FileInfo, above []fs.FileInfo) error {
	switch {
	case w.stop():
		return errStopped
	case info.IsDir():
		return w.visitFolder(path, name, info, above)
	case !info.Mode().IsRegular():
		_, _ = fmt.Fprintf(w.layout, "%q special\n", name)
		return nil
	}
	if w.buffer != nil {
		if err := w.read(path, info.Size()); err != nil && !isOutOfReach(err) {
			return err
		}
	}
	// The time of change is taken after the reading, so that it shows a write during that.
	_, _ = fmt.Fprintf(w.layout, "%q %d\n", name, info.Size())
	_, _ = fmt.Fprintf(w.stamp, "%d %d\n", info.ModTime().UnixNano(), changeTime(path))
	w.cost += info.Size() + openCost
	if info.ModTime().After(w.newestTime) {
		w.newest, w.newestTime = name, info.ModTime()
	}
	return nil
}

func (w *walk) visitFolder(path, name string, info fs.FileInfo, above []fs.FileInfo) error {
	isThis := func(other fs.FileInfo) bool { return os.SameFile(info, other) }
	if slices.ContainsFunc(above, isThis) || len(above) > 0 && (isThis(w.checkpoints) || isThis(w.output)) {
		return nil
	}
	children, err := namesIn(path)
	if err != nil && !isOutOfReach(err) {
		return err
	}
	for _, child := range children {
		// Kubernetes names the folders behind a mounted volume "..data", and after the time of mounting.
		if strings.HasPrefix(child, "..") || isThis(w.checkpoints) && ownName.MatchString(child) {
			continue
		}
		childPath := filepath.Join(path, child)
		childInfo, err := os.Stat(childPath)
		if err == nil {
			err = w.visit(childPath, strings.TrimPrefix(name+"/"+child, "/"), childInfo, append(above, info))
		}
		if err != nil && !isOutOfReach(err) {
			return err
		}
	}
	return nil
}

// isOutOfReach holds for what the program cannot have read either, such as a broken link or lost+found.
func isOutOfReach(err error) bool { return errors.Is(err, fs.ErrNotExist) || IsHopeless(err) }

func (w *walk) read(path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for rest := io.LimitReader(file, size); !w.stop(); {
		n, err := rest.Read(w.buffer)
		_, _ = w.content.Write(w.buffer[:n])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return errStopped
}
