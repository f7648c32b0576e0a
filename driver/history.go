package driver

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/job/store"
	"github.com/copse/copse/internal/protocol/commit"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/protocol/wire"
)

// What a history keeps unless the Config says otherwise.
const (
	DefaultKeep      = 30 * 24 * time.Hour
	DefaultKeepBytes = 64 << 20
)

// History queries the job's history, until the driver is closed or ctx ends.
func (d *Driver) History(ctx context.Context, q history.Query) (*history.Answer, error) {
	return d.reader(ctx).Answer(q)
}

func (d *Driver) reader(ctx context.Context) record.Reader {
	return func(q *wire.HistoryQuery) iter.Seq2[*wire.HistoryPage, error] {
		return func(yield func(*wire.HistoryPage, error) bool) {
			d.mu.Lock()
			d.act()
			if !q.OmitRuns && !q.Ended {
				d.job.recordAllProgress(wire.ProgressInterval)
			}
			d.collect()
			d.mu.Unlock()
			d.flush()
			for page, err := range d.store.Reader(d.execution.Number)(q) {
				if err = cmp.Or(ctx.Err(), context.Cause(d.life), err); !yield(page, err) || err != nil {
					return
				}
			}
		}
	}
}

// openStore returns the state to resume from, which is empty for a new execution.
func (d *Driver) openStore() (stored store.State, err error) {
	if d.config.Dir != "" {
		d.store, stored, err = store.Open(d.config.Dir)
	}
	if err != nil && d.resumes() {
		return stored, err
	}
	if err != nil {
		d.warnOfStore(err, "its history will not be kept")
	}
	if d.store == nil {
		d.store, err = store.Temporary()
	}
	if d.store == nil {
		d.warnOfStore(err, "it has no history")
		d.store = store.None()
	}
	if !d.resumes() {
		if stored.Job != nil {
			return stored, fmt.Errorf("%s holds the state of job %q, which only a driver that resumes can use; choose another job name or folder, or remove it",
				d.config.Dir, stored.Job.Name)
		}
		stored = store.NewState()
	}
	if d.execution = stored.Job.GetExecution(); d.execution == nil {
		d.execution, err = d.store.NextExecution(time.Now())
	}
	return stored, err
}

// resumes reports whether a driver could take this one's place, so that its state must be stored.
func (d *Driver) resumes() bool { return d.config.Dir != "" && !d.config.HistoryOnly }

// save stores the changes, with all that is new in the history. The caller holds mu, so
// the job waits for the disk.
func (d *Driver) save(changes store.State) { d.noteSaved(d.beginSave(changes)()) }

// flush stores what is new in the history while the job goes on.
func (d *Driver) flush() {
	d.flushing.Lock()
	defer d.flushing.Unlock()
	d.mu.Lock()
	write := d.beginSave(store.State{})
	d.mu.Unlock()
	last, err := write()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.noteSaved(last, err)
}

// beginSave takes the next turn at the disk, which ends with the write that it returns.
// The caller holds mu.
func (d *Driver) beginSave(changes store.State) (write func() (lastEvent uint64, err error)) {
	d.saving.Lock()
	if d.collect(); d.sealed || changes.Empty() && d.unsaved.Empty() {
		d.saving.Unlock()
		return func() (uint64, error) { return 0, nil }
	}
	additions := d.unsaved
	d.unsaved = store.Additions{}
	return func() (uint64, error) {
		defer d.saving.Unlock()
		last, err := d.store.Save(changes, additions)
		if err != nil {
			d.storeFailed(err) // before a later save can be announced
		}
		return last, err
	}
}

// noteSaved takes in how a write went. The caller holds mu.
func (d *Driver) noteSaved(lastEvent uint64, err error) {
	if err != nil {
		d.unsaved.Gap, d.sealed = time.Now(), d.sealed || d.resumes()
	} else if lastEvent > d.lastEvent {
		d.lastEvent = lastEvent
		d.signal()
	}
}

// pruneInterval is how often a driver looks for records to prune, once it has none left.
const pruneInterval = time.Second

// keep stores and prunes the history, beside the loop, until the driver ends.
func (d *Driver) keep() {
	ticks := time.NewTicker(commit.TickInterval)
	defer ticks.Stop()
	for pruned := time.Now(); ; {
		select {
		case <-d.life.Done():
			return
		case now := <-ticks.C:
			if d.flush(); now.Sub(pruned) >= pruneInterval && !d.prune() {
				pruned = now
			}
		}
	}
}

// collect dates what the job has recorded. While the job has yet to be acted on, that
// might tell of a state which is never stored. The caller holds mu.
func (d *Driver) collect() {
	if !d.pending {
		d.unsaved.Take(&d.job.additions, d.job.state, time.Now())
	}
}

// storeFailed stops a driver whose promises rest on its state. Any other lets its
// job go on, since that is worth more than its history.
func (d *Driver) storeFailed(err error) {
	if d.resumes() {
		d.end(err)
		return
	}
	d.warnOfStore(err, "its history will be incomplete")
}

// warnOfStore logs the first failure only.
func (d *Driver) warnOfStore(err error, loss string) {
	d.storeWarning.Do(func() { d.config.Log.Warn().Err(err).Msg(store.WarningPrefix + loss) })
}

// prune does a bounded part of the pruning that is due, and reports whether more is.
func (d *Driver) prune() bool {
	c := &d.config
	more, err := d.store.Prune(time.Now().Add(-cmp.Or(c.Keep, DefaultKeep)), cmp.Or(c.KeepBytes, DefaultKeepBytes))
	if err != nil {
		d.storeFailed(err)
	}
	return more
}
