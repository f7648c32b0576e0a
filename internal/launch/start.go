package launch

import (
	"os/exec"
	"slices"

	"github.com/copse/copse/internal/transport/environ"
)

// start leads to exactly one exit, whether or not a process comes of it.
func (j *job) start(id string) {
	cmd := exec.Command(j.Program, j.Args...)
	cmd.Dir = j.Dir
	cmd.Env = slices.Concat(environ.Inheritable(), j.Env, j.Driver.TaskEnv(id), []string{environ.ForPosition(j.positions[id])})
	// Before TaskEnv, a 0 would say that the task is gone for good.
	j.Driver.RestartsLeft(id, j.policy.restartsLeft(id))
	p, stopInput, err := j.spawn(id, cmd)
	if err != nil {
		j.Driver.TaskExited(id, err)
		j.waiters.Go(func() { j.exits <- exit{id, err} })
		return
	}
	j.running[id] = p
	restarted := j.restarted[id]
	j.waiters.Go(func() {
		err, rule := p.wait(), admitAll
		if err != nil && p.stopped.Load() {
			err = StoppedError{err}
		} else if err != nil && p.struck.Load() {
			err = ChaosError{err}
		}
		if err != nil && restarted {
			rule = admitWithinLimit
		}
		j.Driver.TaskExited(id, err)
		stopInput()
		p.drain(rule) // a task's last words come before those of its restart
		j.exits <- exit{id, err}
	})
}

// spawn starts a process with its three streams.
func (j *job) spawn(id string, cmd *exec.Cmd) (p *process, stopInput func(), err error) {
	stopInput = func() {}
	if j.readsInput(id) {
		file, stop, err := j.input.open()
		if err != nil {
			return nil, nil, err
		}
		if file != nil {
			cmd.Stdin, stopInput = file, stop
		}
	}
	c := j.console
	p, err = startProcess(cmd, j.guard, c.relay(&c.stdout, j.styleFor(id, &c.stdout)), c.relay(&c.stderr, j.styleFor(id, &c.stderr)))
	if err != nil {
		stopInput()
	}
	return p, stopInput, err
}

func (j *job) readsInput(id string) bool { return len(j.IDs) > 0 && id == j.IDs[0] }

// inputSpent returns why a restart of the task could not read its standard input again, or nil.
func (j *job) inputSpent(id string) error {
	if !j.readsInput(id) {
		return nil
	}
	return j.input.spent()
}

// styleFor shows a prompt where no other task could break its line, or where
// someone may be waiting to answer it.
func (j *job) styleFor(id string, to *outlet) style {
	s := style{bars: !j.WholeLines, prompts: j.readsInput(id) && (len(j.IDs) == 1 || isTerminal(to.w))}
	switch {
	case j.Unlabelled:
	case j.JSON && to == &j.console.stderr:
		s.jsonTask, s.prompts = id, false
	default:
		s.label = id + " | "
	}
	return s
}
