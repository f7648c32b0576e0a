package launch

import (
	"io"
	"os"
)

// Windows has no signals for users, nor any with which chaos could freeze a task.
var (
	userSignals              []os.Signal
	freezeSignal, thawSignal os.Signal
)

// ForwardSuspend does nothing on Windows, which has no job control.
func ForwardSuspend() {}

// Guard does nothing on Windows, where job objects end a dead launcher's tasks.
func Guard(io.Reader) {}

type guard struct{}

func startGuard([]string, string) (*guard, error) { return &guard{}, nil }

func (*guard) stop() {}

// newTerminalInput needs no relay, since any process of a console may read from it.
func newTerminalInput(file *os.File) input { return &directInput{file: file} }

// A pipe is the reading end of a task's output. No process can leave the
// task's job object, so the pipe ends by itself once that is closed.
type pipe struct{ file *os.File }

func (*pipe) finish() {}

func (p *pipe) Read(b []byte) (int, error) { return p.file.Read(b) }
