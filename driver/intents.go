package driver

import "github.com/copse/copse/internal/wire"

// Launchers in other processes say what they mean to start, for as long as they
// follow the job. So a group that lacks tasks waits only while some may come.

func (j *job) hearIntent(intent *wire.Intent) {
	if intent.Name == "" {
		return
	}
	j.intents[intent.Name] = intent
	for _, exit := range intent.Exits {
		// Of a task that said hello, the driver knows at first hand.
		if d := wire.NewDeparture(wire.Text(exit.Id), exit.Why(), exit.Detail); j.endings[d.Id] == nil && len(j.runsOf(d.Id)) == 0 {
			j.record(0, &wire.Outcome{Departure: d})
		}
	}
}

// forgetIntent follows a launcher's hanging up, unless it has called again.
func (j *job) forgetIntent(last *wire.Intent) {
	if last != nil && j.intents[last.Name] == last {
		j.intents[last.Name] = &wire.Intent{Closed: true}
	}
}

// closed reports whether no launcher will start another task.
func (j *job) closed() bool {
	for _, intent := range j.intents {
		if !intent.Closed {
			return false
		}
	}
	if j.now >= j.charter.patience {
		return j.noMore || j.neverBegan()
	}
	return j.noMore && len(j.intents) >= j.charter.launchers
}

// neverBegan reports whether launchers have run all the job's tasks, and none joined
// a group. No group's patience can end such a job, and its nodes wait for its end.
func (j *job) neverBegan() bool {
	return len(j.intents) > 0 && len(j.groups) == 0 && j.charter.common != nil && len(j.endings) >= int(j.charter.common.Size)
}

// starting returns the tasks that have been started, and have yet to say hello.
func (j *job) starting() (ids []string) {
	for id, starts := range j.starts {
		if len(starts[len(starts)-1].runs) == 0 {
			ids = append(ids, id)
		}
	}
	if len(j.intents) == 0 {
		return ids
	}
	known := map[string]bool{}
	for _, r := range j.runs {
		known[r.Peer.Id] = known[r.Peer.Id] || r.Outcome == nil
	}
	for _, intent := range j.intents {
		for _, id := range intent.Running {
			if !known[id] {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
