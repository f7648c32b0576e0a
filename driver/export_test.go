package driver

import "github.com/copse/copse/internal/job"

// BeforeSave has every write call hook first, and fail with the error that it returns.
func (d *Driver) BeforeSave(hook func(job.State) error) {
	d.saving.Lock()
	defer d.saving.Unlock()
	d.save = func(state job.State, additions job.Additions) (uint64, error) {
		if err := hook(state); err != nil {
			return 0, err
		}
		return d.store.Save(state, additions)
	}
}
