// Package registry lets a user's commands find that user's jobs on this host by
// name. A running job holds the lock on a file that has its address and secret,
// in a folder that only the user can read.
package registry

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A Job is how to reach a running job.
type Job struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Secret  string `json:"secret"`
}

// ErrTaken says that a running job has the name.
var ErrTaken = errors.New("a job of that name is running")

const entrySuffix, lockSuffix = ".json", ".lock"

// folder returns one of the registry's folders, which it makes if need be.
func folder(name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "copse", name)
	return dir, os.MkdirAll(dir, 0o700)
}

// jobsFolder is this host's own, since hosts may share a home folder.
func jobsFolder() (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	return folder(filepath.Join("jobs", fileName(host)))
}

// fileName makes any name safe for any file system.
func fileName(name string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(name))) }

// StateDir returns the folder for a job's driver that was given none.
func StateDir(job string) (string, error) {
	dir, err := folder("state")
	return filepath.Join(dir, fileName(job)), err
}

// A Claim is a hold on a job's name, which ends with its process at the latest.
type Claim struct {
	lock *flock.Flock
	path string
}

// ClaimName takes a job's name.
func ClaimName(job string) (*Claim, error) {
	dir, err := jobsFolder()
	if err != nil {
		return nil, err
	}
	base := filepath.Join(dir, fileName(job))
	c := &Claim{lock: flock.New(base + lockSuffix), path: base + entrySuffix}
	for {
		switch ok, err := c.lock.TryLock(); {
		case err != nil:
			return nil, err
		case ok:
			_ = os.Remove(c.path) // left by a job that was killed
			return c, nil
		case held(c.lock.Path()):
			return nil, ErrTaken
		}
		time.Sleep(time.Millisecond) // Running has the lock, for a moment
	}
}

// Publish lets other commands find the job.
func (c *Claim) Publish(job Job) error {
	text, err := json.Marshal(job)
	if err != nil {
		return err
	}
	return os.WriteFile(c.path, text, 0o600)
}

// Release gives the name up. The empty lock file stays, since removing it would
// let two processes lock two files of one name.
func (c *Claim) Release() {
	_ = os.Remove(c.path)
	_ = c.lock.Close()
}

// Running returns the jobs that are running.
func Running() ([]Job, error) {
	dir, err := jobsFolder()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	var jobs []Job
	for _, entry := range entries {
		if base, ok := strings.CutSuffix(filepath.Join(dir, entry.Name()), entrySuffix); ok && held(base+lockSuffix) {
			var job Job
			// An entry that cannot be read is being written or removed.
			if text, err := os.ReadFile(base + entrySuffix); err == nil && json.Unmarshal(text, &job) == nil {
				jobs = append(jobs, job)
			}
		}
	}
	return jobs, err
}

// held tells a job's lock from that of another caller, which is shared.
func held(path string) bool {
	lock := flock.New(path)
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}
