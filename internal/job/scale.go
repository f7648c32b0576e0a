package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
)

// scaling is what a job knows of the tasks that its own launcher should run.
type scaling struct {
	// heeded: the launcher asks for orders.
	heeded bool
	// toStart and toStop are the orders that it has yet to take.
	toStart, toStop []string
	// due holds the ids that it is about to start, and retired those that it is to stop for good.
	due, retired map[string]bool
}

// TakeScaleOrders returns the tasks that the driver's own launcher should start, and stop
// for good, since the last call. Until the first call, the job cannot be scaled.
func (j *Job) TakeScaleOrders() (start, stop []string) {
	start, stop = j.toStart, j.toStop
	j.toStart, j.toStop, j.heeded = nil, nil, true
	return start, stop
}

// Scale orders what it takes for the job to have n tasks.
func (j *Job) Scale(n int) (*wire.ScaleResponse, error) {
	least, most := j.rules.Bounds()
	spare, away, fixed := j.census()
	change := n - len(spare) - fixed
	switch {
	case !j.heeded:
		return nil, errors.New("this job's driver does not start its tasks; add some with copse run --join, and stop them where they run")
	case j.Over():
		return nil, errors.New("the job's groups have ended")
	case j.rules.listsMembers():
		return nil, errors.New("the job declares its groups' members")
	case n < least:
		return nil, fmt.Errorf("the job needs at least %s; one that is started with a lower --min can shrink further", text.Count(least, "task"))
	case n > most:
		return nil, fmt.Errorf("the job takes at most %s; one that is started with a higher --max can grow further", text.Count(most, "task"))
	case -change > len(spare):
		return nil, fmt.Errorf("the job cannot shrink below %d: the others are leaders, or were started by another command", fixed)
	}
	orders := &wire.ScaleResponse{Starting: j.Reserve(max(change, 0)), Stopping: slices.Concat(away, spare[len(spare)+min(change, 0):])}
	slices.Sort(orders.Stopping)
	for _, id := range orders.Starting {
		j.due[id] = true
	}
	for _, id := range orders.Stopping {
		j.retired[id] = true
	}
	for _, r := range j.runs {
		j.dismiss(r)
	}
	j.toStart, j.toStop = append(j.toStart, orders.Starting...), append(j.toStop, orders.Stopping...)
	message := "an admin scaled the job to " + text.Count(n, "task")
	j.log.Info().Msg(message)
	j.emit(JobScaled, &wire.Event{Text: message})
	return orders, nil
}

// census sorts out a job's tasks. Its launcher could stop those in spare, the last
// first. Those that are away count for nothing, and the number that are fixed must stay.
func (j *Job) census() (spare, away []string, fixed int) {
	own := maps.Clone(j.due)
	for id := range j.starts {
		own[id] = true
	}
	maps.DeleteFunc(own, func(id string, _ bool) bool { return j.retired[id] })
	for _, r := range j.runs {
		switch id := r.Peer.Id; {
		case r.Outcome != nil || j.retired[id]:
		case r.start == nil && !r.away():
			fixed++
		case r.start != nil && r.away() && own[id]:
			away, own[id] = append(away, id), false
		}
	}
	members := map[string]bool{}
	for _, g := range j.groups {
		for _, s := range g.Seats() {
			// Not every group can do without its leader.
			if members[s.Peer.Id] = true; own[s.Peer.Id] && s.Peer.Id == g.State().Version.Leader {
				fixed, own[s.Peer.Id] = fixed+1, false
			}
		}
	}
	for _, member := range []bool{true, false} {
		for _, id := range slices.Sorted(maps.Keys(own)) {
			if own[id] && members[id] == member {
				spare = append(spare, id)
			}
		}
	}
	return spare, away, fixed
}
