package groupcommtest

import (
	"fmt"
	"slices"
)

// A Fault is something that befalls one task in one round. It strikes once, after
// the round's body has run and before its commit, which is when most is at stake.
type Fault struct {
	verb  verb
	id    string
	round int
	err   error
}

type verb string

const (
	kill    verb = "killing"
	restart verb = "restarting"
	add     verb = "adding"
	fail    verb = "failing"
)

// Kill kills a task. The others repeat the round without it.
func Kill(id string, round int) Fault { return Fault{verb: kill, id: id, round: round} }

// Add starts a task, which is a member from the next round on if there is room.
func Add(id string, round int) Fault { return Fault{verb: add, id: id, round: round} }

// Restart kills a task and starts it again. It is back by the next round.
func Restart(id string, round int) Fault { return Fault{verb: restart, id: id, round: round} }

// Fail makes a task's body return err. The others get groupcomm.ErrAborted.
func Fail(id string, round int, err error) Fault {
	return Fault{verb: fail, id: id, round: round, err: err}
}

// String describes the fault, as in "killing task-0001 in round 3".
func (f Fault) String() string { return fmt.Sprintf("%s %s in round %d", f.verb, f.id, f.round) }

// strike brings about the faults that are due as an actor's body ends. It returns
// what the body should.
func (s *stage) strike(a *actor, round int) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dies := false
	s.cues = slices.DeleteFunc(s.cues, func(f Fault) bool {
		if f.round != round || f.verb != add && f.id != a.id {
			return false
		}
		if f.verb == add || f.verb == restart {
			newcomer := s.announce(f.id)
			s.newcomers = append(s.newcomers, newcomer)
			s.running.Go(newcomer.live)
		}
		if f.verb == fail {
			err = f.err
		}
		dies = dies || f.verb == kill || f.verb == restart
		return true
	})
	if dies {
		return a.die()
	}
	return err
}
